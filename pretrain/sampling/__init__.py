"""Batches as a pure function of the step, and the Ray workers that draw them."""
