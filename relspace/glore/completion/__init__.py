"""Knowledge-base completion from facts and text."""
