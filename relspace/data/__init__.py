"""Instances and the files they come from."""
