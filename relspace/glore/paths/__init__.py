"""Dependency parses and their shortest paths."""
