"""Public data sets, fetched from their sources."""
