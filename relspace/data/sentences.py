"""Sentence boundaries, by rules: English abbreviations, and the full stops of most scripts."""

import re
from bisect import bisect_left
from collections.abc import Sequence

# These stand before a name, or within a phrase, and never end a sentence.
LEADING = frozenset(
    """Mr Mrs Ms Mx Messrs Mme Mlle Dr Drs Prof Rev Revd Fr Hon Rt Pres Gov Sen Rep Amb Supt Insp Det
    Gen Lt Lieut Col Maj Capt Cmdr Cdr Adm Brig Sgt Cpl Pvt Mt Ft Ste Sta Sra Smt Msgr
    vs cf viz e.g i.e E.g I.e Cf lit transl trans abbr approx incl esp feat née fl pron syn""".split()  # noqa: SIM905
)
# These, like initials, end a sentence only before one of OPENERS.
SHORTENED = frozenset(
    """St Jr Sr Esq Inc Ltd Co Corp Bros Pty Plc Cie Dept Univ Assn Assoc Inst Govt Ave Blvd Rd Hwy
    Calif Fla Mass Conn Penn Wash Mich Minn Wis Ill Ariz Colo Ore Tenn Va Pa Ga Md Wm Chas Geo Thos
    etc al ed eds Ed sp spp ssp subsp var Hook Benth""".split()  # noqa: SIM905
)
# These, in any letter case, do not end a sentence before a number.
NUMBERED = frozenset(
    """no nos nr vol vols op pp ch chap sec art fig figs tab eq ref pt ca est pop ver rs
    jan feb mar apr jun jul aug sep sept oct nov dec""".split()  # noqa: SIM905
)
OPENERS = frozenset(
    """The A An This That These Those It Its He His She Her They Their We Our You I There Here
    In On At As By For From With To Of After Before During Since Until Under Between Among Through Despite
    But And Yet However Although Though While When Where What Who Why How If Because Then Thus Also Later
    Both Each All Some Many Most Other Another Several One Today Currently Originally Following According
    Born Founded Located Mr Mrs Ms Dr""".split()  # noqa: SIM905
)
# In wrapped text, an unpunctuated line of this length goes on; a shorter one is a heading or an item.
WRAPPED_LINE = range(55, 121)
LONGEST_ASIDE = 150

CLOSERS = "*\"'”’»)\\]」』）》"
# One leading set of characters lets the search skip quickly to each candidate.
CANDIDATE = re.compile(
    rf"""[.!?…।؟۔。！？\n]
    (?: (?<=\n)
      | (?<=[。！？]) [。！？{CLOSERS}]*+
      | (?<=[!?]) (?=[\u3040-\u9fff])
      | (?<![.!?…].) [.!?…]*+ [{CLOSERS}]*+ (?:\[\d{{1,3}}\])*+ (?=\s) )
    (?P<gap>\s*+) (?=["'“‘«(\[¿¡]{{0,3}} (?P<word>\w{{0,20}}) (?P<dot>\.)?)""",
    re.VERBOSE,
)
SIGN_OF_WRAPPING = re.compile(r"\n(?<=[\w,]\n)[ \t]*[a-zа-я]")
LAST_WORD = re.compile(r"(?:[\w.]|['’](?=\w))*")  # matched backwards
DOTTED = re.compile(r"(?:[^\W\d]{1,3}\.)+[A-Za-z]{1,2}|[^\W\d\u0900-\ud7ff]")


def split_sentences(text: str, starts: Sequence[int] = (), ends: Sequence[int] = ()) -> list[tuple[int, int]]:
    """The half-open character span of each sentence, without the white space around it.

    No cut falls inside one of the spans given by `starts` and `ends`, which are in order and do not overlap.
    """
    spans, start, cased = [], len(text) - len(text.lstrip()), not text.islower()
    wrapped = "\n" in text and SIGN_OF_WRAPPING.search(text.replace(" \n", "\n")) is not None
    for match in CANDIDATE.finditer(text, start):
        if not _is_boundary(text, start, match, cased, wrapped):
            continue
        end, following = match.span("gap")
        while text[end - 1].isspace():
            end -= 1
        span = bisect_left(starts, end) - 1
        if span < 0 or ends[span] <= end:
            spans.append((start, end))
            start = following
    if rest := text[start:].rstrip():
        spans.append((start, start + len(rest)))
    return spans


def _is_boundary(text: str, start: int, match: re.Match[str], cased: bool, wrapped: bool) -> bool:
    at, following = match.span()
    sign, word, line_ends = text[at], match["word"], text.count("\n", at, following)
    if line_ends > 1:
        return True
    if sign == "\n":
        return not _line_goes_on(text, at, word, cased, wrapped)
    if sign in "。！？।":
        return True
    if cased and not line_ends and word.islower() and word[0].islower() and text[at - 1] != " ":
        return False
    if text[following : following + 1] in ",;:)." or _is_in_aside(text, start, at, following):
        return False
    if sign != ".":
        return True
    last = LAST_WORD.match(text[max(start, at - 12) : at][::-1])[0][::-1]  # type: ignore[index]
    if not cased:
        last, word = last if last in LEADING or last in SHORTENED else last.title(), word.title()
    if (
        last in LEADING
        or last in ("v", "c")
        or (last.isdigit() and len(last) < 3 and at - len(last) == start)
    ):
        return False
    if last in SHORTENED or DOTTED.fullmatch(last):
        if line_ends and not _line_goes_on(text, at, word, cased, wrapped):
            return True
        return word in OPENERS and not (len(word) == 1 and match["dot"])
    return not (word[:1].isdigit() and last.lower() in NUMBERED)


def _line_goes_on(text: str, at: int, next_word: str, cased: bool, wrapped: bool) -> bool:
    line = text[max(0, at - WRAPPED_LINE.stop) : at].rpartition("\n")[2]
    if not next_word:
        return False
    if (cased and next_word[0].islower()) or line.rstrip().endswith((",", "，", "、")):
        return True
    return wrapped and len(line) in WRAPPED_LINE


def _is_in_aside(text: str, start: int, at: int, following: int) -> bool:
    """Within a short pair of brackets, where most full stops belong to abbreviations."""
    opened = text.rfind("(", max(start, at - LONGEST_ASIDE), at)
    return opened >= 0 and text.find(")", opened, opened + LONGEST_ASIDE) >= following
