"""Contrastive and masked-LM pre-training."""
