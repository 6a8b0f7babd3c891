"""Distant supervision: raw text and a table of facts to instances."""
