"""The HTTP API over an index, and its web page."""
