"""The model folder, and the other things that `--model` can name."""
