"""Classifiers on the encoder: training, evaluation and prediction."""
