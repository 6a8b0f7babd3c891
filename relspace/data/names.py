"""Finding any of millions of names in text, in one pass.

Text and names are cut into the same units: a word, a sign, or one character of a script that is written
without spaces. A name is a chain of hashed units, and the table holds every prefix of every name, so all
positions of a text advance together, one unit a step. Word boundaries follow from the units, and the white
space between them does not matter.
"""

import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import regex

from relspace.data.key_table import Indices, Keys, KeyTable, run_starts, scramble

# No name reaches across a blank line, so many texts joined by one can be searched at once.
BLANK_LINE = "\n\n"
LONGEST_NAME = 500
NAMES_AT_ONCE = 10_000

SPACE, SIGN, IDEOGRAPH, HANGUL, LETTER, ATTACHED = range(6)
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Later entries win.
KINDS = {
    LETTER: r"[\p{L}\p{N}\p{M}_\u200c\u200d]",
    IDEOGRAPH: f"[{UNSPACED}]",
    ATTACHED: rf"[[{UNSPACED}]&&\p{{M}}]",
    HANGUL: r"\p{Hangul}",
    SIGN: "ʼ",
    SPACE: r"[\s\x1c-\x1f\u200b\ufeff]",
}
SAME_SIGNS = {"'": "‘’ʼ′", '"': "“”„", "-": "‐‑‒–—−"}
BASE = 0x9E3779B97F4A7C15

# What may follow a Korean name within its word: a plural or title, then particles or the copula.
KOREAN_ENDING = regex.compile(
    "(?:들|씨|님|측|등|간)?"
    "(?:에게|에서|한테|께|에|으로|로|부터|까지|보다|처럼|마다|조차|마저|만큼|밖에|뿐|같이|대로|와|과|하고|이?랑|만|서|써){0,3}"
    "(?:에선|에겐|엔|으론|은|는|이|가|을|를|의|도|나|야|인|일|임|다|며|고|자|란|든|든지"
    "|(?:이[다며고자나란라었던든어지기야므에죠니]|인[데가지]|임[을에이]|입니|였|라[고는며면도]|예요)\\p{Hangul}*)?"
    "(?!\\p{Hangul})"
)


@cache
def _character_kinds() -> np.ndarray:
    everything = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    kinds = np.full(len(everything), SIGN, np.uint8)
    for kind, characters in KINDS.items():
        for run in regex.finditer(f"(?V1){characters}+", everything):
            kinds[run.start() : run.end()] = kind
    return kinds


@cache
def _character_values(ignore_case: bool) -> Keys:
    """A random number for each character, shared by those that are typed for one another."""
    same = np.arange(sys.maxunicode + 1, dtype=np.uint64)
    same[0xFF01:0xFF5F] = np.arange(0x21, 0x7F)  # full-width forms of ASCII
    for sign, others in SAME_SIGNS.items():
        same[[ord(other) for other in others]] = ord(sign)
    if ignore_case:
        lower = np.array([ord(chr(code).upper().lower()[0]) for code in range(0x10000)], np.uint64)
        lower[ord("ß")] = ord("ß")
        same[:0x10000] = lower[same[:0x10000]]
    return scramble(same + np.uint64(BASE))


def _powers(base: int, count: int) -> Keys:
    return np.cumprod(np.full(count, base, np.uint64), dtype=np.uint64)


@dataclass(slots=True)
class _Units:
    starts: Indices
    ends: Indices
    hashes: Keys
    kinds: np.ndarray
    continued: np.ndarray
    """Whether another unit follows before the next blank line."""
    inside_korean_word: np.ndarray


def _units(text: str, ignore_case: bool) -> _Units:
    codes = np.frombuffer(f" {text} ".encode("utf-32-le", "surrogatepass"), "<u4").astype(np.intp)
    kinds = _character_kinds().take(codes)
    before, after = kinds[:-1], kinds[1:]
    # Entry i is about the gap before character i of the text, which is entry i + 1 of `codes`.
    cut = ~(((before == LETTER) & (after == LETTER)) | ((after == ATTACHED) & (before != SPACE)))
    starts, ends = np.flatnonzero(cut & (after != SPACE)), np.flatnonzero(cut & (before != SPACE))

    # A polynomial of each unit's characters, from running sums over the whole text.
    sums = np.cumsum(_character_values(ignore_case).take(codes) * _powers(BASE, len(codes)))
    hashes = (sums[ends] - sums[starts]) * _powers(pow(BASE, -1, 2**64), len(codes))[starts]
    # A syllable hashes differently after another, so a Korean name can only begin where a word does.
    unit_kinds = after[starts]
    hashes += (unit_kinds == HANGUL) & (before[starts] == HANGUL)

    continued = np.ones(len(starts) + 1, bool)
    following = np.searchsorted(starts, np.flatnonzero(codes[1:] == ord("\n")))
    continued[following[1:][following[1:] == following[:-1]]] = False
    continued[-1] = False
    inside = (unit_kinds == HANGUL) & (after[ends] == HANGUL)
    return _Units(starts, ends, hashes, unit_kinds, continued[1:], inside)


def _extend(prefixes: Keys, units: Keys) -> Keys:
    return scramble(prefixes * np.uint64(BASE) + units)


def _name_keys(names: list[str], ignore_case: bool) -> Iterator[tuple[Keys, Indices]]:
    """Step by step, the keys of the names' prefixes, and which name each one completes, or -1."""
    names = [unicodedata.normalize("NFC", n).replace("\n", " ") * (len(n) <= LONGEST_NAME) for n in names]
    units = _units(BLANK_LINE.join(names), ignore_case)
    name_ends = np.cumsum([len(name) + len(BLANK_LINE) for name in names])
    owners = np.searchsorted(name_ends, units.starts, side="right")
    at = run_starts(owners)
    at = at[np.bincount(owners, units.kinds != SIGN)[owners[at]] > 0]
    keys = np.zeros(len(at), np.uint64)
    while len(at):
        keys, longer = _extend(keys, units.hashes[at]), units.continued[at]
        yield keys, np.where(longer, -1, owners[at])
        at, keys = at[longer] + 1, keys[longer]


@dataclass(slots=True)
class Mentions:
    """Half-open character spans in order, without overlaps, and the spelling that each matched."""

    starts: Indices
    ends: Indices
    spellings: Indices


class NameMatcher:
    """Names that match the same text share one *spelling*, a number below `spelling_count`.

    `spellings[i]` is that of the i-th name, or -1 for one that can never match: a name that is longer than
    LONGEST_NAME or has no letter or digit. Texts are expected in Unicode's composed form, NFC.
    """

    def __init__(self, names: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        prefixes, wholes, owners = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)], [np.empty(0, np.intp)]
        names, count = iter(names), 0
        while batch := list(islice(names, NAMES_AT_ONCE)):
            for keys, completed in _name_keys(batch, ignore_case):
                prefixes.append(keys[completed < 0])
                wholes.append(keys[completed >= 0])
                owners.append(completed[completed >= 0] + count)
            count += len(batch)
        keys = np.concatenate(prefixes + wholes)
        keys.sort()
        keys = keys[run_starts(keys)]
        self._table = KeyTable(keys)
        # One entry more than there are keys, for the position -1 of a miss.
        self._has_longer = np.zeros(len(keys) + 1, bool)
        for part in prefixes:
            self._has_longer[self._table.find(part)] = True
        positions = np.concatenate([self._table.find(part) for part in wholes])
        is_name = np.zeros(len(keys) + 1, bool)
        is_name[positions] = True
        self._spelling_at = np.where(is_name, np.cumsum(is_name, dtype=np.int32) - 1, -1)
        self.spelling_count = int(is_name.sum())
        self.spellings = np.full(count, -1, np.int32)
        self.spellings[np.concatenate(owners)] = self._spelling_at[positions]

    def find(self, text: str) -> Mentions:
        """From left to right, the longest name at each place. Fastest on about 100,000 characters."""
        units = _units(text, self._ignore_case)
        spellings, lasts = np.full(len(units.starts), -1), np.zeros(len(units.starts), np.intp)
        firsts = at = np.arange(len(units.starts))
        keys = np.zeros(len(at), np.uint64)
        while len(at):
            keys = _extend(keys, units.hashes[at])
            positions = self._table.find(keys)
            found = self._spelling_at.take(positions)
            whole = found >= 0
            for row in np.flatnonzero(whole & units.inside_korean_word[at]).tolist():
                whole[row] = KOREAN_ENDING.match(text, int(units.ends[at[row]])) is not None
            spellings[firsts[whole]], lasts[firsts[whole]] = found[whole], at[whole]
            longer = self._has_longer.take(positions) & units.continued[at]
            firsts, at, keys = firsts[longer], at[longer] + 1, keys[longer]
        firsts = np.flatnonzero(spellings >= 0)
        kept, covered = [], -1
        for first, last in zip(firsts.tolist(), lasts[firsts].tolist(), strict=True):
            if first > covered:
                kept.append(first)
                covered = last
        firsts = np.array(kept, np.intp)
        return Mentions(units.starts[firsts], units.ends[lasts[firsts]], spellings[firsts])
