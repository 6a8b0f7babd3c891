"""Users' text on a terminal."""

import re

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def without_controls(text: str) -> str:
    """Of the same length, with a space for each character that would steer the terminal."""
    return CONTROLS.sub(" ", text)


def escape_controls(line: str) -> str:
    """One line of JSON with the same value, in which each such character is an escape."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)
