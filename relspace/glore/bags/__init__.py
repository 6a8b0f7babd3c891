"""Bag-level relation extraction."""
