"""One module a command: a dataclass of its flags, and `run`, which takes it, calls the library and prints."""
