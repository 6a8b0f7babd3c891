"""A job's ranks: how they start, find each other, talk and stop."""
