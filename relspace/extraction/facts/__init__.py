"""Triples to facts: reading, merging by entity, and writing tables and graphs."""
