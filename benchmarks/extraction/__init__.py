"""The quality and speed of extraction. The news articles are model-written, with many invented names."""
