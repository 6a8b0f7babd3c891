"""Nearest-relation search."""
