"""Paths counted against a knowledge base's relations."""
