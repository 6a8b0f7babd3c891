"""From an instance to token ids: tokenising, marking and packing."""
