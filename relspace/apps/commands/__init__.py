"""One module a command: an `Arguments` dataclass and `run`, which imports what is slow."""
