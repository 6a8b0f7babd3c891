"""Users' text on a terminal."""

import re

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def without_controls(text: str) -> str:
    """Of the same length, with a space for each character that would steer the terminal."""
    return CONTROLS.sub(" ", text)
