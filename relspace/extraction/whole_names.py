"""A tagger's runs of words as whole names. Taggers learn from text whose punctuation was cut otherwise."""

import re

Tagged = tuple[int, int, str]
"""A half-open span of characters, and its type."""

LINKS = "of|the|and|for|on|de|du|von|van"
TITLES = "Sir|Dame|Lord|Lady|Dr|Mr|Mrs|Ms|Prof|Honourable"
ONLY_FILLER = re.compile(rf"(?:\W|\b(?:{LINKS}|The|{TITLES})\b)*")
LOOSE_START = re.compile(rf"(?:[^\w@#]|(?:{LINKS}) (?=\w))*")
LOOSE_END = re.compile(rf"(?:[^\w!+#)]| (?:{LINKS}))+$")
OPEN_END = re.compile(rf"(?: (?:{LINKS})|\b(?:The|[A-Z])|-)$")
ABBREVIATED = re.compile(r"(?:\b(?:Inc|Corp|Co|Ltd|Bros|Jr|Sr)|\b[A-Za-z]\.[A-Z])$")
# What a tagger leaves off, or tags as a name of its own.
KINDS_OF_THING = (
    "School|University|College|Institute|Academy|Hospital|Museum|Library|Church|Cathedral|Foundation|Company"
    "|Corporation|Group|Award|Prize|Medal|Olympics|Festival|County|District|Province|River|Lake|Valley|Island"
    "|Islands|Glacier|Ridge|Park|Street|Station|Airport|Stadium|Inc|Corp|Ltd|LLC|plc|GmbH|Jr|Sr"
)
KIND_AFTER = re.compile(
    rf"(?:(?: (?:High|Middle|State|National))? (?:{KINDS_OF_THING})|, (?:Inc|Ltd|LLC|Jr|Sr))+\b"
)
KIND_BEFORE = re.compile(
    r"(?:(?:Republic|Kingdom|Duchy|Province|University|Bank|Battle|Treaty|Order) of|Mount|Lake) $"
)
LONGEST_KIND = 20
DOTTED_REST = re.compile(r"(?:\.[A-Z]\b|\.(?:com|org|net|io|ai)\b|&\w+)*")
DOTTED_START = re.compile(r"(?:\b[A-Z]\.)+$")
PEOPLE = ("PER", "PERSON")


def _goes_on(text: str, left: Tagged, right: Tagged) -> bool:
    name, gap, rest = text[left[0] : left[1]], text[left[1] : right[0]], text[right[0] : right[1]]
    if not gap:
        return True
    if gap == "-":  # not London-Paris
        return left[2] in PEOPLE or right[2] in PEOPLE or rest[0].islower()
    if gap in (".", ". "):
        return bool(re.search(r"\b[A-Z]$", name)) and (gap == "." or left[2] in PEOPLE)
    return gap == " " and bool(OPEN_END.search(name))


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    start += len(LOOSE_START.match(text, start, end)[0])  # type: ignore[index]
    if loose := LOOSE_END.search(text, start, end):
        end = loose.start()
    if text[end - 1 : end] == ")" and "(" not in text[start:end]:
        end -= 1
    for before in (DOTTED_START, KIND_BEFORE):
        if found := before.search(text, max(0, start - LONGEST_KIND), start):
            start = found.start()
    for after in (DOTTED_REST, KIND_AFTER):
        if found := after.match(text, end):
            end = found.end()
    if text[end : end + 1] == "." and ABBREVIATED.search(text, start, end):
        end += 1
    return start, end


def whole_names(text: str, runs: list[Tagged]) -> list[Tagged]:
    """Joins the pieces of one name, and sets its edges. The longest piece gives the type."""
    groups: list[list[Tagged]] = []
    for start, end, kind in runs:
        run = start + text[start:end].startswith(" "), end, kind  # byte-level words begin with their space
        if groups and _goes_on(text, groups[-1][-1], run):
            groups[-1].append(run)
        else:
            groups.append([run])
    names: list[Tagged] = []
    for group in groups:
        if ONLY_FILLER.fullmatch(text, group[0][0], group[-1][1]):
            continue
        start, end = _widened(text, group[0][0], group[-1][1])
        kind = max(group, key=lambda run: run[1] - run[0])[2]
        while names and start < names[-1][1]:
            first, last, kind = names.pop()
            start, end = min(first, start), max(last, end)
        if start < end:
            names.append((start, end, kind))
    return names
