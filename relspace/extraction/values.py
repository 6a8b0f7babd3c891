"""Dates, amounts and nationalities in English text, by patterns. A CoNLL tagger has no type for them."""

import re

from relspace.extraction.whole_names import Tagged

MONTH = (
    r"(?:January|February|March|April|May|June|July|August|September|October|November|December"
    r"|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
)
DAY, YEAR = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:1\d|20)\d\d"
NUMBER = r"\d{1,15}(?:[.,]\d{1,15}){0,5}(?:\s(?:thousand|million|billion|trillion)|bn|m)?"
VALUE = re.compile(
    rf"""(?=[\d$€£¥₹A-Z])(?<![\w.,/])(?:
      (?P<MONEY> (?:[A-Z]{{1,2}}\$|[$€£¥₹]|(?:USD|EUR|GBP)\s){NUMBER}
               | {NUMBER}\s(?:dollars|euros|yen|yuan|rupees) )
    | (?P<PERCENT> {NUMBER}(?:\s?%|\sper\s?cent) )
    | (?P<DATE> {DAY}\s(?:of\s)?{MONTH}(?:,?\s{YEAR})? | {MONTH}\s(?:{DAY}(?:,?\s{YEAR})?|{YEAR})
              | {YEAR}-[01]\d-[0-3]\d | [0-3]?\d[./][0-3]?\d[./]{YEAR}
              | \d{{1,4}}\s(?:BCE?|AD|CE) | {YEAR}s? )
    | (?P<CARDINAL> (?<!\d[–-]){NUMBER} )
    )(?!\w|[.,]\d)""",
    re.VERBOSE,
)
NATIONALITY = re.compile(
    r"""((North|South|East|West|Latin|Native|Anglo|African)(ern)?[ -])?
    ( Afghan|African|Albanian|Algerian|American|Arab|Argentine|Argentinian|Armenian|Asian|Australian|Austrian
    | Bangladeshi|Belarusian|Belgian|Bolivian|Bosnian|Brazilian|British|Bulgarian|Burmese|Canadian|Chilean
    | Chinese|Colombian|Croatian|Cuban|Czech|Danish|Dutch|Egyptian|English|Estonian|Ethiopian|European
    | Filipino|Finnish|French|Georgian|German|Ghanaian|Greek|Hungarian|Icelandic|Indian|Indonesian|Iranian
    | Iraqi|Irish|Israeli|Italian|Jamaican|Japanese|Kenyan|Korean|Latvian|Lebanese|Lithuanian|Malaysian
    | Mexican|Moroccan|Nepalese|Nigerian|Norwegian|Pakistani|Palestinian|Peruvian|Polish|Portuguese|Romanian
    | Russian|Saudi|Scottish|Senegalese|Serbian|Singaporean|Slovak|Slovenian|Soviet|Spanish|Sri\ Lankan
    | Swedish|Swiss|Syrian|Taiwanese|Thai|Tunisian|Turkish|Ugandan|Ukrainian|Uruguayan|Venezuelan
    | Vietnamese|Welsh )s?(-born|-based|-[A-Z]\w+)?""",
    re.VERBOSE,
)
PATTERN_TYPES = frozenset([*VALUE.groupindex, "NORP"])
AMOUNT_TYPES = PATTERN_TYPES - {"DATE", "NORP"}


def with_values(text: str, names: list[Tagged]) -> list[Tagged]:
    """The names, and the values that lie outside them, in order."""
    names = [
        (a, b, "NORP" if kind == "MISC" and NATIONALITY.fullmatch(text, a, b) else kind)
        for a, b, kind in names
    ]
    values = [(*found.span(), str(found.lastgroup)) for found in VALUE.finditer(text)]
    return sorted(names + [x for x in values if all(x[1] <= start or end <= x[0] for start, end, _ in names)])
