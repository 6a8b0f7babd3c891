"""`relspace doctor`: whether this machine's fast path is right, and how fast it is."""
