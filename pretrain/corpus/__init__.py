"""The tokenised corpus, and how it is made."""
