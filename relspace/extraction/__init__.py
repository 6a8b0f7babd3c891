"""Raw text to triples."""
