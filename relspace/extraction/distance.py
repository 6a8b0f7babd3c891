"""Pairs that lie too far apart to be related, which are then never encoded."""

import re
from collections import Counter
from itertools import accumulate, pairwise

from relspace.extraction.candidates import Passage
from relspace.extraction.entity_types import attribute_kind, family, is_value

LIST_GAP = re.compile(r"""["”'’]? ?(,|;|,? ?(and|or))\s["“'‘]? ?(the )?""")
# The most names that may stand between a pair: by whether it holds a value, and then the first name.
MOST_BETWEEN = {(False, True): 3, (False, False): 1, (True, True): 1, (True, False): 0}
SHORTEST_LIST = 3


def near_pairs(passage: Passage) -> list[tuple[int, int]]:
    """The first name is often the subject, so it reaches further. A list counts as one name.

    A list's items are no pairs, unless they are places: "Perry, Taylor County, Florida"."""
    entities = passage.entities
    links = (
        a.type == b.type and LIST_GAP.fullmatch(passage.text, a.end, b.start) for a, b in pairwise(entities)
    )
    groups = [0, *accumulate(not link for link in links)]
    sizes, values = Counter(groups), [is_value(each.type) for each in entities]
    named = sorted({group for group, x in zip(groups, entities, strict=False) if not attribute_kind(x.type)})

    def is_near(a: int, b: int) -> bool:
        if groups[a] == groups[b]:
            return sizes[groups[a]] < SHORTEST_LIST or family(entities[a].type) in ("LOC", None)
        between = sum(groups[a] < group < groups[b] for group in named)
        is_first = named[:1] in ([groups[a]], [groups[b]])
        return between <= MOST_BETWEEN[values[a] or values[b], is_first]

    return [pair for pair in passage.pairs() if is_near(*pair)]
