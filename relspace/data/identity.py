"""When two names, two sentences or two entity pairs are the same. Every leak check compares these keys."""

import re
import unicodedata

from relspace.data.instance import Instance

Pair = tuple[str, str]

# Punctuation that tells names apart, as in C# and A*. Symbols, such as + and $, do so too.
NAME_SIGNS = "#%&*@"
_NOT_DECIMAL_POINT = re.compile(r"\.(?:(?!\d)|(?<!\d\.))")
_WIKIDATA_ITEM = re.compile(r"Q\d+")


class _Kept(dict[int, int | None]):
    """Drops every character but those of some Unicode categories, and some signs."""

    def __init__(self, categories: tuple[str, ...], signs: str = "") -> None:
        self._categories, self._signs = categories, signs
        self._ascii = bytes(code for code in range(128) if self[code] is None)

    def __missing__(self, code: int) -> int | None:
        kept = unicodedata.category(chr(code)).startswith(self._categories) or chr(code) in self._signs
        is_selector = 0xFE00 <= code <= 0xFE0F  # a mark that only chooses a glyph
        return self.setdefault(code, code if kept and not is_selector else None)

    def of(self, text: str) -> str:
        return text.encode().translate(None, self._ascii).decode() if text.isascii() else text.translate(self)


_IN_NAMES = _Kept(("L", "N", "M", "Sc", "Sm", "So"), NAME_SIGNS + ".")
_IN_SENTENCES, _LETTERS = _Kept(("L", "N", "M")), _Kept(("L", "N"))


def name_key(name: str) -> str:
    """Without case, spacing and punctuation: `St. Louis` is `st louis`, but `C++` is not `C#`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    key = _IN_NAMES.of(folded)
    if "." in key:
        key = _NOT_DECIMAL_POINT.sub("", key)
    return key or "".join(folded.split())


def sentence_key(text: str) -> str:
    """Lower-case letters with their marks, and digits, so that tokenised and raw copies compare equal."""
    return _IN_SENTENCES.of(unicodedata.normalize("NFC", text).lower())


def letters_key(text: str) -> str:
    """The key of both names and sentences in the hashes that classifiers of release 0.1 store."""
    return _LETTERS.of(unicodedata.normalize("NFC", text).lower())


def id_pair(instance: Instance) -> Pair | None:
    head, tail = instance.head.id, instance.tail.id
    if head is None or tail is None:
        return None
    return (head, tail) if head <= tail else (tail, head)


def name_pair(instance: Instance) -> Pair:
    head, tail = name_key(instance.name(instance.head)), name_key(instance.name(instance.tail))
    return (head, tail) if head <= tail else (tail, head)


def needs_names(ids: Pair | None) -> bool:
    """Only Wikidata ids are sure to mean the same in two files; any other pair is also compared by name."""
    return ids is None or not (_WIKIDATA_ITEM.fullmatch(ids[0]) and _WIKIDATA_ITEM.fullmatch(ids[1]))
