"""GloRE+: dependency paths, their global statistics and embeddings, and the two uses of those."""
