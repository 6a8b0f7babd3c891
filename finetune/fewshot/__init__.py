"""Classifying from a few examples or from descriptions."""
