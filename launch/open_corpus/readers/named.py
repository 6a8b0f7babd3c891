"""Sets that give a fact's two names, which are then looked for in the sentence."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from launch.open_corpus.originals import Originals
from launch.open_corpus.rows import Row, from_names, shuffle_key
from launch.open_corpus.wordings import bear_templates, from_template
from relspace.data.files import open_text
from relspace.data.sentences import split_sentences

BEAR_ROWS = 12
_DATE = re.compile(r"0?(\d{1,2}) ([A-Z][a-z]+) (\d{4})")
# What KELM's generator makes of "instance of human" and of Wikimedia's own pages.
_NONSENSE = re.compile(r"\bhuman\b|Wiki[mp]edia|disambiguation|\btaxon\b|category|given name|\ba (wo)?man\b")


def json_lines(paths: Iterable[Path]) -> Iterator[Any]:
    for path in paths:
        with open_text(path) as lines:
            yield from map(json.loads, lines)


def csv_rows(paths: Iterable[Path], delimiter: str = ",") -> Iterator[dict[str, str]]:
    for path in paths:
        with open_text(path, newline="") as file:
            yield from csv.DictReader(file, delimiter=delimiter)


def _spellings(name: str) -> list[str]:
    """How text may spell a knowledge base's name or date."""
    if date := _DATE.fullmatch(name):
        day, month, year = date.groups()
        return [f"{day} {month} {year}", f"{month} {day}, {year}", f"{month} {year}", year]
    return [name, re.sub(r" ?[(,].*", "", name)]


def _in_one_sentence(text: str, head: str, label: str, tail: str) -> Iterator[Row]:
    for start, end in split_sentences(text):
        for row in from_names(text[start:end], _spellings(head), _spellings(tail), label):
            yield row
            return


def _with_ids(rows: Iterable[Row], *ids: str) -> Iterator[Row]:
    head, tail = (each if re.fullmatch(r"Q\d+", each) else None for each in ids)
    return (replace(row, head=replace(row.head, id=head), tail=replace(row.tail, id=tail)) for row in rows)


def rel2text(originals: Originals) -> Iterator[Row]:
    for record in csv_rows(originals.all("*/rel2text/*"), "\t"):
        if record["state"] != "corrupted":
            template = record["response_delex"].replace("[HEAD]", "[X]").replace("[TAIL]", "[Y]")
            # A capital that the relation's name lacks is a fact of this one sentence.
            names = set(re.findall(r"(?<= )[A-Z]\w+", template)) - set(record["relation"].split())
            wordings = from_template(template) if record["state"] == "ok" and not names else ()
            for row in from_names(record["response"], [record["head"]], [record["tail"]], record["relation"]):
                yield replace(row, wordings=wordings, description=record["rel_desc"].partition(". ")[0])


def _repaired(text: str) -> str:
    """Undo UTF-8 that was read as Latin-1."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def tekgen(originals: Originals) -> Iterator[Row]:
    for record in json_lines(originals.all("*/text2kg_tekgen/*")):
        text = _repaired(record["sent"])
        if "triples" in record:
            for fact in record["triples"]:
                yield from _in_one_sentence(text, _repaired(fact["sub"]), fact["rel"], _repaired(fact["obj"]))
        else:
            head, tail = _repaired(record["sub_label"]), _repaired(record["obj_label"])
            rows = _in_one_sentence(text, head, record["rel_label"], tail)
            yield from _with_ids(rows, record["sub"] or "", record["obj"] or "")


def kelm(originals: Originals) -> Iterator[Row]:
    for part in ("val", "test"):
        with open_text(originals.one(f"*/kelm/{part}.target")) as texts:
            for facts, text in zip(json_lines(originals.all(f"*/kelm/{part}.source")), texts, strict=True):
                for fact in facts:
                    yield from (r for r in _in_one_sentence(text, *fact) if not _NONSENSE.search(r.text))


def genwiki(originals: Originals) -> Iterator[Row]:
    for record in json_lines(originals.all("*/genwiki/*")):
        if "_ENT" not in record["text"]:
            for head, name, tail in re.findall(
                r"<S> (.*?)\| <P> (.*?)\| <O> (.*?)\)(?=, \(<|$)", record["triplet"]
            ):
                yield from _in_one_sentence(
                    record["text"], head, re.sub("([A-Z])", r" \1", name).strip(), tail
                )


def wdv(originals: Originals) -> Iterator[Row]:
    for record in csv_rows(originals.all("*/wdv/*")):
        if float(record["adequacy_perc"] or 0) >= 0.8 and float(record["fluency_median"]) >= 3:
            names = [record["entity_label"]], [record["object_label"]]
            yield from from_names(record["verbalisation"], *names, record["property_id"])


def bear(originals: Originals) -> Iterator[Row]:
    templates = bear_templates(originals)
    for path in originals.all("*/bear/P*"):
        label = path.name.partition(".")[0]
        facts = sorted(json_lines([path]), key=lambda fact: shuffle_key(fact["sub_id"], fact["obj_id"]))
        for number, fact in enumerate(facts[:BEAR_ROWS]):
            head, tail = fact["sub_label"], fact["obj_label"]
            text = templates[label][number % len(templates[label])].replace("[X]", head).replace("[Y]", tail)
            yield from _with_ids(from_names(text, [head], [tail], label), fact["sub_id"], fact["obj_id"])
