"""Labels as names: one spelling for each, and which of them means that there is no relation."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from relspace.data.files import quote
from relspace.errors import UserError, flag

Labels = tuple[str, ...]

OFF = "off"
"""As the no-relation setting: every label is a relation."""
# Letters and digits only, plainest first. Beside a plain name, a vague one is a relation like any other.
PLAIN_NAMES = (
    "norelation",
    "norel",
    "na",
    "nota",
    "none",
    "p0",
    "unrelated",
    "notrelated",
    "관계없음",
    "无关系",
)
VAGUE_NAMES = ("unanswerable", "other", "unknown", "undefined")
USUAL_NAMES = PLAIN_NAMES + VAGUE_NAMES
# A user may have meant these as classes.
DOUBTFUL_NAMES = ("none", "p0", "unrelated", *VAGUE_NAMES)

NUMBER = re.compile(r"-?\d+")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0|SPILL)!)")
_WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0+")


def tidy(value: object) -> str | None:
    """A label, id or type as text, without stray spaces and with composed accents. None if it is blank."""
    if type(value) is str:
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value != value:  # pandas writes a blank as NaN
        return None
    if isinstance(value, list | dict):
        raise UserError(f"expected a name or a number, found {quote(value)}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_labels(value: object) -> Labels:
    """One label, a list of labels or a blank, as a tuple without repeats."""
    if type(value) is str and value.isascii():
        return (label,) if (label := value.strip()) else ()
    if type(value) is list:
        return tuple(dict.fromkeys(filter(None, map(tidy, value))))
    return (name,) if (name := tidy(value)) else ()


def without_zero_fraction(cell: str) -> str:
    """pandas writes 1 as 1.0 once its column has a blank."""
    return found[1] if (found := _WHOLE_DECIMAL.fullmatch(cell)) else cell


@lru_cache(maxsize=4096)
def _bare(label: str) -> str:
    return re.sub(r"[\W_]", "", label.lower())


def is_no_relation(label: str, given: str | None = None) -> bool:
    """Whether the label, by itself, would mean no relation. `no_relation_label` also weighs the others."""
    return _bare(label) in USUAL_NAMES if given is None else label == given


def is_vague(label: str) -> bool:
    """Whether the label means no relation only where no plainer one does."""
    return _bare(label) in VAGUE_NAMES


@lru_cache(maxsize=65_536)
def spelling_key(label: str) -> str:
    """The same for two labels that are one, typed in two ways."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    if is_no_relation(folded):
        return _bare(folded)
    return re.sub(r" ?([(),:]) ?", r"\1", " ".join(folded.rstrip(".").replace("_", " ").split()))


def in_words(label: str) -> str:
    """`org:founded_by` and `foundedBy` are "founded by"."""
    if " " in label:
        return label
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", re.split("[:/#]", label)[-1]).lower()
    return " ".join(words.split()) or label


def check_spellings(**label_sets: Iterable[str]) -> None:
    """Refuse a label that is spelt in two ways. Each keyword says where its labels come from."""
    spellings: dict[str, tuple[str, str]] = {}
    for source, labels in label_sets.items():
        for label in dict.fromkeys(labels):
            earlier, where = spellings.setdefault(spelling_key(label), (label, source))
            if earlier != label and _bare(label) not in PLAIN_NAMES:
                other = "and" if where == source else f"and {source} has"
                raise UserError(f"{where} has {quote(earlier)} {other} {quote(label)}; use one spelling")


class LabelBook(dict[Labels, Labels]):
    """Checks and renames each distinct set of labels once, for all the files that are read together."""

    def __init__(self, names: Mapping[str, str] = {}, no_relation: str | None = None) -> None:
        self._names, self._joins_plain_names = names, no_relation is None
        self._spellings: dict[str, str] = {}
        self.unnamed: set[str] = set()
        """The labels that `names` neither renames nor gives."""
        self._given = set(names.values())

    def __missing__(self, labels: Labels) -> Labels:
        self[labels] = checked = tuple(dict.fromkeys(self._spelt(self._named(label)) for label in labels))
        return checked

    def _named(self, label: str) -> str:
        label = without_zero_fraction(label)
        if self._names and label not in self._names and label not in self._given:
            if NUMBER.fullmatch(label):
                raise UserError(
                    f"the label {label} has no name in {flag('label_names')}, which names "
                    f"{quote(sorted(self._names, key=lambda key: (len(key), key)))}"
                )
            if not is_no_relation(label):
                self.unnamed.add(label)
        return self._names.get(label, label)

    def _spelt(self, label: str) -> str:
        if CONTROL_CHARACTER.search(label):
            raise UserError(f"the label {quote(label)} holds a line break or another control character")
        if _SPREADSHEET_ERROR.fullmatch(label):
            raise UserError(f"the label {quote(label)} is the error of a spreadsheet's formula")
        if (earlier := self._spellings.setdefault(spelling_key(label), label)) != label:
            raise UserError(
                f"the label {quote(label)} was spelt {quote(earlier)} before; "
                f"use one spelling, or rename one with {flag('label_names')}"
            )
        if self._joins_plain_names and _bare(label) in PLAIN_NAMES:
            return self._spellings.setdefault("\0no relation", label)
        return label


def no_relation_label(labels: Iterable[str], given: str | None = None) -> str | None:
    """The one of `labels` that means no relation, or None. A `given` label must be among them, or OFF."""
    known = sorted(set(labels))
    if given is None:
        usual = filter(is_no_relation, known)
        return min(usual, key=lambda label: USUAL_NAMES.index(_bare(label)), default=None)
    if given not in known and given != OFF:
        raise UserError(
            f"{flag('no_relation')} {given!r} is not a label of the data, which has {quote(known)}"
        )
    return given if given in known else None


def choose_no_relation(labels: Iterable[str], given: str | None = None) -> str | None:
    """As `no_relation_label`, and tells the user if it took what may be a class of theirs."""
    label = no_relation_label(labels, given)
    if label and given is None and _bare(label) in DOUBTFUL_NAMES:
        logging.getLogger(__name__).warning(
            f"the label {label!r} is taken as no relation; if it is a relation like the others, "
            f"set {flag('no_relation', OFF)}"
        )
    return label


def unrelated_label(given: str | None) -> str:
    """What a reader calls the pairs that a file does not relate."""
    return "NA" if given is None or given == OFF else given
