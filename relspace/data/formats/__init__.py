"""The layouts of data files, and how each is told from its content."""
