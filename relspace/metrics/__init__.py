"""Scores of predictions, rankings and vectors."""
