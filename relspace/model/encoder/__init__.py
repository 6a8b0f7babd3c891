"""The packed encoder, and transformers' own forward for other architectures."""
