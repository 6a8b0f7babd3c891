"""Ray start-up, safe writes and progress reports."""
