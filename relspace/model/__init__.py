"""Marking, packing, the encoder, the model folder and metrics."""
