"""Which edge labels a graph or an encoder knows, so that paths in another scheme are refused."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from relspace.data.files import quote
from relspace.errors import UserError
from relspace.glore.paths.trees import UNIVERSAL_LABELS

LABEL = re.compile(r"<-?([^:>]+)")
# Any scheme has rare labels. Two schemes differ in far more paths than this.
TOLERATED_SHARE = 0.1
SAMPLED_PATHS = 20_000


def _foreign(paths: Sequence[str], known: Collection[str]) -> list[str]:
    """The labels that are not `known`, most frequent first; none if only a few paths have them."""
    sample, allowed = paths[:: len(paths) // SAMPLED_PATHS + 1], frozenset(known)
    found = [labels for path in sample if (labels := set(LABEL.findall(path)) - allowed)]
    if len(found) <= TOLERATED_SHARE * len(sample):
        return []
    return [label for label, _ in Counter(each for labels in found for each in sorted(labels)).most_common()]


def scheme_of(paths: Sequence[str]) -> list[str]:
    """The labels that occur, and all of Universal Dependencies' if the paths are in that scheme."""
    own = {label for path in paths for label in LABEL.findall(path)}
    return sorted(own if _foreign(paths, UNIVERSAL_LABELS) else own | UNIVERSAL_LABELS)


def check_scheme(paths: Sequence[str], scheme: Collection[str], owner: str) -> None:
    if foreign := _foreign(paths, scheme):
        raise UserError(
            f"the {owner} was made from paths in another label scheme, which has no "
            f"{', '.join(map(quote, foreign[:4]))}; make it and these paths with the same kind of parser"
        )
