"""The ways to say each label, with X for the head and Y for the tail."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from lemminflect import getInflection

from launch.open_corpus.labels import HELD_OUT, Labels
from launch.open_corpus.originals import Originals
from launch.open_corpus.rows import Row, reversed_wording
from launch.open_corpus.tables import items, table_rows
from relspace.data.files import open_text

_PREPOSITIONS = """about across after against along among around as at before behind between by during for
from in into near of off on onto over since through to toward towards under until upon via with within"""
PREPOSITIONS = frozenset(_PREPOSITIONS.split())
MAX_WORDS = 11
MAX_BORROWED = 6
_VERBAL_NAME = re.compile(r"(has|is|does|uses|takes|appears|reads|offers|supports|suggests|\w+ed) |\w+s$")
_FILLERS = frozenset({"is", "was", "are", "were", "a", "an", "the"})
# WordingTable near those of the held-out relations, beyond the ones that the table lists.
_LIKE_HELD_OUT = re.compile(
    r"\b((member|part)s? of|(re)?marr(y|ie)\w*|wed(s|ded)?|wife|husband|(son|daughter|child) of"
    r"|constellat\w+|(mother|father)(s|ed| of)|(follow|preced|succeed)(s|es|ed|ing)"
    r"|(cross(es|ed)?|span(s|ned)?)( over)? [XY])\b"
)


@cache
def inflected(verb: str, tag: str) -> str:
    """A verb, with its particles, in the form of a Penn Treebank tag."""
    first, *rest = verb.split()
    return " ".join([getInflection(first, tag)[0], *rest])


def expand(phrase: str) -> list[str]:
    """The wordings that a phrase of wordings.txt stands for."""
    words = phrase[1:]
    match phrase[0]:
        case "~":
            phrases = [re.sub("^(an?|the) ", "", words), f"is {words}", f"was {words}"]
        case "*":
            phrases = [inflected(words, "VBZ"), inflected(words, "VBD")]
        case "@":
            return [f"X {words} Y", f"Y {words} of X", f"Y is the {words} of X", f"X 's {words} was Y"]
        case _ if {"X", "Y"} <= set(re.findall(r"\w+", phrase)):
            return [phrase.replace("Y-", "Y -")]
        case _:
            phrases = [phrase]
    return [f"X {each} Y" for each in phrases]


def from_template(template: str) -> tuple[str, ...]:
    """The wording of a template with [X] and [Y], unless it is long or holds facts of one sentence."""
    words = re.sub(r"(?:\b[Tt]he )?\[([XY])\]", r" \1 ", template.replace("’", "'")).strip(" .").split()
    rest = " ".join(word for word in words if word not in ("X", "Y"))
    if words.count("X") == words.count("Y") == 1 and len(words) <= MAX_WORDS:
        wording = " ".join(word if word in ("X", "Y") else word.lower() for word in words)
        if re.search("[a-z]", rest) and not re.search(r"[\d\[(.]", rest):
            return (wording,)
    return ()


def gist(wording: str) -> str:
    """What wordings share that differ only in articles and forms of "be"."""
    return " ".join(word for word in wording.split() if word not in _FILLERS)


class WordingTable:
    def __init__(self, labels: Labels, originals: Originals) -> None:
        self._labels = labels
        self._written: dict[str, list[str]] = {}
        self._broader: dict[str, list[tuple[str, bool]]] = {}
        self._descriptions: dict[str, str] = {}
        self._borrowed: dict[str, Counter[str]] = defaultdict(Counter)
        self._owners: dict[str, dict[tuple[str, bool], None]] = defaultdict(dict)
        self.symmetric: set[str] = set()
        for label, broader, phrases, description in table_rows("wordings.txt", 4):
            self._written[label] = [
                reversed_wording(wording) if reverse else wording
                for phrase, reverse in items(phrases)
                for wording in expand(phrase)
            ]
            self._broader[label] = [item for item in items(broader) if item[0] != "symmetric"]
            if "symmetric" in broader:
                self.symmetric.add(label)
            if description:
                self._descriptions[label] = description
            for wording in self._named(label) + self._written[label]:
                self._owners[gist(wording)][label, False] = None
                self._owners[gist(reversed_wording(wording))][label, label not in self.symmetric] = None
        for name, template in _templates(originals):
            if resolved := labels.resolve(name):
                for wording in from_template(template):
                    self._borrowed[resolved[0]][reversed_wording(wording) if resolved[1] else wording] += 1

    def learn(self, row: Row) -> None:
        self._borrowed[row.label].update(row.wordings)
        if row.description and row.label not in self._labels.properties:
            self._descriptions.setdefault(row.label, row.description)

    def meaning(self, wording: str) -> tuple[str, bool] | None:
        """The one label of wordings.txt that has this wording, if just one has, and whether reversed."""
        if wording.endswith((" in Y", " on Y", " at Y")):  # as often a place as a time
            return None
        owners = list(self._owners.get(gist(wording), ()))
        return owners[0] if len(owners) == 1 and not owners[0][0].startswith("(") else None

    def is_written(self, label: str) -> bool:
        return label in self._written

    def is_held_out(self, label: str) -> bool:
        """Whether it is one of the 16 relations, or its sentences are worded like one."""
        if label in self._written:
            return label in HELD_OUT
        return any(self._is_reserved(w) or _LIKE_HELD_OUT.search(w) for w in self._borrowed[label])

    def entry(self, label: str, *, first_stage: bool) -> dict[str, Any]:
        """`specific` counts the wordings, listed first, that are the label's own and not a broader one's."""
        own, broad = self._own(label), list(self._inherited(label))
        if label in self.symmetric:
            own, broad = (wordings + list(map(reversed_wording, wordings)) for wordings in (own, broad))
        else:  # a crowd worker now and then writes a relation the wrong way round
            turned = set(map(reversed_wording, own + broad))
            own, broad = ([w for w in wordings if w not in turned] for wordings in (own, broad))
        if first_stage:
            own, broad = ([w for w in wordings if not self._is_reserved(w)] for wordings in (own, broad))
        described = self._labels.properties.get(label, {}).get("description") or ""
        return {
            "name": label,
            # Wikidata's descriptions go on with advice to its editors.
            "description": self._descriptions.get(label) or re.split(r"[.;] | [(\[]", described)[0],
            "wordings": list(dict.fromkeys(own + broad)),
            "specific": len(set(own)),
            "symmetric": label in self.symmetric,
        }

    def narrower(self, labels: Iterable[str]) -> set[str]:
        """The labels, and all that inherit wordings from one of them."""
        found = set(labels)
        more = {label for label, broader in self._broader.items() if any(b in found for b, _ in broader)}
        return found if more <= found else self.narrower(found | more)

    def _is_reserved(self, wording: str) -> bool:
        return any(label in HELD_OUT for label, _ in self._owners.get(gist(wording), ()))

    def _named(self, label: str) -> list[str]:
        if label.startswith("(") or ":" in label:
            return []
        name = re.sub(r" \(.*\)|\(s\)", "", label)
        if label in self._written or name.split()[-1] in PREPOSITIONS or _VERBAL_NAME.match(name):
            return [f"X {name} Y"]
        return [f"X {name} Y", f"the {name} of X is Y"]

    def _own(self, label: str) -> list[str]:
        borrowed = [wording for wording, _ in self._borrowed[label].most_common()]
        if label in self._written:
            # The table has settled which of its wordings are true of which label.
            fresh = [wording for wording in borrowed if gist(wording) not in self._owners]
            return self._named(label) + self._written[label] + fresh[:MAX_BORROWED]
        return self._named(label) + borrowed + self._aliases(label)

    def _aliases(self, label: str) -> list[str]:
        """One word is too vague, and an alias that the table knows is some other label's."""
        aliases = self._labels.properties.get(label, {}).get("aliases") or []
        wordings = [f"X {alias} Y" for alias in aliases if re.fullmatch(r"[a-z]+( [a-z]+){1,3}", alias)]
        return [w for w in wordings if gist(w) not in self._owners and not _LIKE_HELD_OUT.search(w)][
            :MAX_BORROWED
        ]

    def _inherited(self, label: str) -> Iterator[str]:
        broader = self._broader.get(label)
        if broader is None:  # where its own sentences say "X is located in Y", so may "X lies in Y"
            broader = [
                owner for wording in self._borrowed[label] for owner in self._owners.get(gist(wording), ())
            ]
            lenders = {"location", *(name for name in self._written if name.startswith("("))} - {"(is a)"}
            broader = [owner for owner in dict.fromkeys(broader) if owner[0] in lenders]
        for other, reverse in broader:
            wordings = [*self._named(other), *self._written[other], *self._inherited(other)]
            yield from map(reversed_wording, wordings) if reverse else wordings


def bear_templates(originals: Originals) -> dict[str, list[str]]:
    with open_text(originals.one("*/bear/metadata_relations.json")) as file:
        return {name: entry["templates"] for name, entry in json.load(file).items()}


def _templates(originals: Originals) -> Iterator[tuple[str, str]]:
    for name, templates in bear_templates(originals).items():
        yield from ((name, template) for template in templates)
    for path in originals.all("*/pararel/*"):
        with open_text(path) as lines:
            patterns = [json.loads(line)["pattern"] for line in lines]
        yield from ((path.name.partition(".")[0], pattern) for pattern in patterns if "," not in pattern)
