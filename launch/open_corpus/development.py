"""The relations that trial runs leave out, so that settings are chosen without the test sets."""

from collections.abc import Iterable
from typing import Any

from launch.open_corpus.labels import Labels
from launch.open_corpus.selection import capped
from launch.open_corpus.wordings import WordingTable, gist
from relspace.data.instance import Instance

# Like val_wiki's 16: some that a type gives away, some close to each other, and some vague.
FEWREL = (
    *("mountain range", "mouth of the watercourse", "located in/on physical feature"),
    *("place served by transport hub", "military branch", "league", "participating team", "nominated for"),
    *("instrument", "movement", "religion", "record label", "director", "screenwriter"),
    *("characters", "member of political party"),
)
# Frequent in Re-DocRED, and with no near-synonym left once both lists are out.
REDOCRED = (
    *("publication date", "date of birth", "date of death", "member of sports team", "educated at"),
    *("league", "record label", "religion"),
)
ROWS_OF_A_RELATION = 300


def relations(
    pairs: Iterable[Instance], labels: Labels, wordings: WordingTable, trained: Iterable[str]
) -> dict[str, Any]:
    dropped = sorted({*FEWREL, *REDOCRED})
    entries = {label: wordings.entry(label, first_stage=True) for label in trained}
    own = {label: set(map(gist, e["wordings"][: e["specific"]])) for label, e in entries.items()}
    taken = set().union(*(own[label] for label in dropped))
    alike = {label for label in own if not wordings.is_written(label) and own[label] & taken}
    properties = sorted({label for instance in pairs for label in instance.labels if label.startswith("P")})
    return {
        "labels": dropped,
        "fewrel": FEWREL,
        "redocred": REDOCRED,
        "also_drop": sorted((alike | wordings.narrower(dropped) & own.keys()).difference(dropped)),
        "properties": {name: labels.resolve(name) for name in properties},
    }


def unseen(fewrel: Iterable[Instance]) -> list[Instance]:
    single = (each for each in fewrel if len(each.labels) == 1 and each.labels[0] in FEWREL)
    # val_wiki is cased, so cased rows come first.
    return list(capped(sorted(single, key=lambda each: each.text.islower()), ROWS_OF_A_RELATION))
