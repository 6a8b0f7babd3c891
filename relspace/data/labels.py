"""Labels as names, and which of them means that there is no relation."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from relspace.data.files import quote
from relspace.errors import UserError

# Letters and digits only. Plainest first: beside `no_relation`, `other` is a relation like any other.
USUAL_NAMES = (
    *("norelation", "norel", "na", "nota", "none", "p0", "unrelated", "notrelated", "관계없음", "无关系"),
    *("unanswerable", "other", "unknown"),
)


def tidy(value: object) -> str | None:
    """A label, id or type as text, without stray spaces and with composed accents. None if it is blank."""
    if type(value) is str:
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value != value:  # pandas writes a blank as NaN
        return None
    if isinstance(value, list | dict):
        raise UserError(f"expected a name or a number, found {quote(value)}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_labels(value: object) -> tuple[str, ...]:
    """One label, a list of labels or a blank, as a tuple without repeats."""
    if type(value) is list:
        return tuple(dict.fromkeys(filter(None, map(tidy, value))))
    label = tidy(value)
    return (label,) if label else ()


@lru_cache(maxsize=4096)
def _bare(label: str) -> str:
    return re.sub(r"[\W_]", "", label.lower())


def is_no_relation(label: str, given: str | None = None) -> bool:
    return _bare(label) in USUAL_NAMES if given is None else label == given


def spelling_key(label: str) -> str:
    """The same for two labels that are one, typed in two ways."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return _bare(folded) if is_no_relation(folded) else " ".join(folded.rstrip(".").replace("_", " ").split())


def no_relation_label(labels: Iterable[str], given: str | None = None) -> str | None:
    """The one of `labels` that means no relation, or None. A `given` label must be among them."""
    known = sorted(set(labels))
    if given is None:
        usual = filter(is_no_relation, known)
        return min(usual, key=lambda label: USUAL_NAMES.index(_bare(label)), default=None)
    if given not in known:
        raise UserError(f"--no-relation {given!r} is not a label of the data, which has {quote(known)}")
    return given
