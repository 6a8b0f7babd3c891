"""Sets whose relations are verbs and phrases. Each row brings its own wordings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from lemminflect import getAllLemmas

from launch.open_corpus.originals import Originals, archived_xml
from launch.open_corpus.readers.marked import PRONOUN
from launch.open_corpus.rows import Row, from_names, from_words, reversed_wording
from launch.open_corpus.wordings import PREPOSITIONS, expand, gist, inflected
from relspace.data.files import open_text

MAX_MENTION_WORDS = 7
MAX_PHRASE_WORDS = 3
# A clause, a quotation or one of the treebank's empty elements is no mention.
_NOT_A_MENTION = re.compile(
    r"^(that|to|if|how|why|what|when|whether|because|there|not|so|up|down|out|away|back|\w+ly|\w+sel(f|ves))\b"
    r"|^\w+ing (an?|the|to|\w+ly)\b"
    r"|\b(is|are|was|were|be|will|would|has|had|have|can|could|do|did|n't)\b|[\"`?!]",
    re.IGNORECASE,
)
_TRACE = re.compile(r"\*|\bPRO\b|[a-z\]]-\d\b|\[")
_BE = re.compile(r"is|are|was|were|be|been|being|am|'s|'re|'m|get|gets|got|gotten|getting", re.IGNORECASE)
_ASIDE = re.compile(r"\b(\w{3,}[^p]ly|also|not|often|that|however|either|then|still)\b")
_AUXILIARIES = re.compile(r"^((will|would|can|could|may|might|also|(has|have|had)(?= \w+e[dn]\b)) )+")


class Argument(NamedTuple):
    role: str
    preposition: str
    span: tuple[int, int]


def _is_mention(words: list[str]) -> bool:
    return 0 < len(words) <= MAX_MENTION_WORDS and not _NOT_A_MENTION.search(" ".join(words))


def propbank(originals: Originals) -> Iterator[Row]:
    """A label is a roleset and two of its roles, as buy.01:0-1, or one role and a place or time."""
    for content in archived_xml(originals.one("*/propbank/*"), "frames"):
        try:
            frames = fromstring(content)
        except ParseError:  # two published files are not well-formed
            continue
        for roleset in frames.iter("roleset"):
            for example in roleset.iter("example"):
                for row in example_rows(roleset, example):
                    if not all(map(PRONOUN.fullmatch, row.names)):
                        yield replace(row, description=roleset.get("name", "").strip())


def _arguments(example: Element, words: list[str]) -> Iterator[Argument]:
    for argument in example.iter("arg"):
        found = re.fullmatch(r"ARG(?:(\d)|M-(LOC|TMP))", argument.get("type", ""))
        first, last = argument.get("start", ""), argument.get("end", "")
        if found and first.isdigit() and last.isdigit():
            start, end = int(first), int(last) + 1
            if words[start:end] == (argument.text or "").split() and start < end <= len(words):
                preposition = words[start].lower() if words[start].lower() in PREPOSITIONS else ""
                yield Argument((found[1] or found[2]).lower(), preposition, (start + bool(preposition), end))


def example_rows(roleset: Element, example: Element) -> Iterator[Row]:
    text, predicate = example.findtext("text") or "", example.find("propbank/rel")
    places = "" if predicate is None else predicate.get("relloc", "")
    words = text.split()
    if not re.fullmatch(r"\d+( \d+)*", places) or _TRACE.search(text) or int(places.split()[0]) >= len(words):
        return
    if any(argument.get("type") == "ARGM-NEG" for argument in example.iter("arg")):
        return
    at, name = int(places.split()[0]), roleset.attrib["id"]
    said = words[at].lower()
    aliases = [(alias.get("pos"), (alias.text or "").replace("_", " ")) for alias in roleset.iter("alias")]
    verbs = [alias for kind, alias in aliases if kind == "v" and alias.strip()]
    lemma = name.partition(".")[0].replace("_", " ")
    verb = lemma if lemma in verbs else next(iter(verbs), "")
    forms = {inflected(verb, tag).split()[0] for tag in ("VB", "VBZ", "VBD", "VBN", "VBG")} if verb else set()
    adjective = said if ("j", said) in aliases and said not in forms else ""
    if not (verb or adjective) or lemma in ("be", "have", "do"):
        return
    arguments = list(_arguments(example, words))
    roles = {argument.role: argument for argument in reversed(arguments)}
    agent, patient = roles.get("0"), roles.get("1")
    is_participle = said.endswith("ed") or (bool(verb) and said == inflected(verb, "VBN").split()[0])
    passive = is_participle and any(map(_BE.fullmatch, words[max(at - 2, 0) : at]))
    # What follows "the acquisition of" is the direct object of "acquire".
    if patient and patient.preposition == "of" and ("n", said) in aliases:
        patient = patient._replace(preposition="")
    if agent and agent.preposition in ("by", "of"):
        agent = agent._replace(preposition="")
    has_object = bool(patient and not patient.preposition and (agent or passive or patient.span[0] > at))

    def row(head: Argument | None, tail: Argument, *phrases: str) -> Iterator[Row]:
        if head and not head.preposition and all(_is_mention(words[slice(*a.span)]) for a in (head, tail)):
            role = tail.role if tail.role.isdigit() else f"{tail.role} {tail.preposition}"
            wordings = [
                reversed_wording(wording) if phrase.startswith("<") else wording
                for phrase in phrases
                for wording in expand(phrase.removeprefix("<"))
            ]
            found = from_words(words, head.span, tail.span, f"{name}:{head.role}-{role}")
            yield replace(found, wordings=tuple(wordings))

    participle = inflected(verb, "VBN") if verb else ""
    if patient and has_object and not adjective:
        yield from row(agent, patient, f"*{verb}", f"<~{participle} by")
    for other in arguments:
        word = other.preposition
        if not word or other.role == "0" or (other.role == "1" and has_object):
            continue
        if not other.role.isdigit() and word not in ("in", "at", "on"):
            continue
        subject = agent or (patient if other.role != "1" else None)
        if adjective:
            yield from row(subject, other, f"~{adjective} {word}")
        elif has_object:
            if (word, other.role.isdigit()) != ("of", False):
                yield from row(patient, other, f"~{participle} {word}")
            if other.role.isdigit():
                yield from row(agent, other, f"*{verb} something {word}")
        elif said in forms or word != "of":
            yield from row(subject, other, f"*{verb} {word}")


def _phrase_wordings(phrase: str) -> list[str]:
    """Empty for a phrase that is vague, or more than a verb or noun with its particles."""
    phrase = re.sub(r"^(are|were|be|been|was) ", "is ", _AUXILIARIES.sub("", phrase))
    words = gist(phrase).split()
    if not re.fullmatch(r"[a-z]+( [a-z]+)*", phrase) or len(words) > MAX_PHRASE_WORDS:
        return []
    if set(words) <= PREPOSITIONS | {"has", "have", "had", "be", "been"} or _ASIDE.search(phrase):
        return []
    if phrase.startswith("is ") or phrase == "such as":
        return expand(phrase if phrase == "such as" else f"~{phrase[3:]}")
    if words[0].endswith("ed"):  # past or participle: only the sentence knows
        return expand(phrase)
    lemmas = getAllLemmas(phrase.split()[0], "VERB").get("VERB", ())
    if lemmas and words[0] != inflected(lemmas[0], "VBN"):
        return expand(" ".join([f"*{lemmas[0]}", *phrase.split()[1:]]))
    return expand(phrase) if lemmas else []


def carb(originals: Originals) -> Iterator[Row]:
    """The phrase is the label. A tuple that holds only in some context, marked "C :", is left out."""
    for path in originals.all("*/carb/*"):
        with open_text(path) as lines:
            tuples = [[cell.strip() for cell in line.replace("\\/", "/").split("\t")] for line in lines]
        for text, phrase, head, tail, *more in (cells for cells in tuples if len(cells) >= 4):
            first, _, rest = tail.partition(" ")
            if first.lower() in PREPOSITIONS:
                phrase, tail = f"{phrase} {first.lower()}", rest
            whole = not any(re.match("C ?:", cell) for cell in more)
            wordings = _phrase_wordings(phrase)
            if wordings and whole and _is_mention(head.split()) and _is_mention(tail.split()):
                for row in from_names(text, [head], [tail], f"phrase:{gist(wordings[-1])[2:-2]}"):
                    yield replace(row, wordings=tuple(wordings))
