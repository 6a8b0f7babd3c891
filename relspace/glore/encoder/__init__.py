"""Embeddings of paths."""
