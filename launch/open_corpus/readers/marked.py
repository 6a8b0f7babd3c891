"""Sets that give the places of their mentions."""

import html
import json
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from launch.open_corpus.originals import Originals
from launch.open_corpus.readers.named import csv_rows, json_lines
from launch.open_corpus.rows import NO_RELATION, Row, from_marks, from_names, from_words
from launch.open_corpus.unrelated import is_linked
from relspace.data.files import open_bytes, open_text
from relspace.data.reading import read_instances
from relspace.data.report import ReadReport

# HyperRED's qualifiers that relate a fact's tail to the qualifier's value.
_TENURES = ("member of sports team", "position held", "employer", "member of political party")
QUALIFIERS = {
    **{(relation, "start time"): "held from" for relation in _TENURES},
    **{(relation, "end time"): "held until" for relation in _TENURES},
    ("award received", "point in time"): "awarded in",
    ("award received", "for work"): "awarded for",
    ("nominated for", "for work"): "awarded for",
    ("cast member", "character role"): "character role",
    ("voice actor", "character role"): "character role",
}
# Those that relate its head.
HEAD_QUALIFIERS = {
    ("position held", "replaces"): "replaces",
    ("educated at", "academic degree"): "academic degree",
    ("employer", "position held"): "position held",
    ("award received", "together with"): "shared an award with",
    ("stock exchange", "ticker symbol"): "ticker symbol",
}
USUALLY_LABELLED = 40
PRONOUN = re.compile(r"i|you|s?he|it|we|they|me|him|her|us|them|my|your|his|its|our|their|wh(o|ose|ich|ere)")
_WEBRED_MARK = re.compile(r"(?:(?P<head>SUBJ)|OBJ)\{(?P<name>[^}]*)\}")
_KNOWLEDGENET_MARK = re.compile(
    r'<span id="(?:(?P<head>subject)|object)">'
    r'(?:<a href="[^"]*?(?P<id>Q\d+)?"[^>]*>)?(?P<name>[^<]*)(?:</a>)?</span>'
)


def fewrel(originals: Originals) -> Iterator[Row]:
    """Three partial copies of FewRel. Of a repeated row the first is kept, so the best copy comes first."""
    for each in read_instances(originals.all("wiki80/*train*"), report=ReadReport()):
        head, tail = (replace(e, type=None if e.type == "UNK" else e.type) for e in (each.head, each.tail))
        yield Row(each.text, head, tail, each.labels[0])
    for record in csv_rows(originals.all("*/fewrel_pieces/*")):
        head_name, tail_name = record["entities"], record["answers"].removesuffix(" </s>")
        label = record["entity_relations"].removeprefix(head_name).strip()
        yield from from_names(record["passages"], [head_name], [tail_name], label)
    with open_text(originals.one("fewrel_cfrl/relation_name.txt")) as file:
        names = file.read().splitlines()
    for path in originals.all("fewrel_cfrl/*shot*"):
        with open_text(path) as lines:
            for line in lines:
                number, _, text, _, heads, _, tails, head_id, tail_id = line.rstrip("\n").split("\t")
                first, second = ((int(at.split()[0]), int(at.split()[-1]) + 1) for at in (heads, tails))
                row = from_words(text.split(" "), first, second, names[int(number) - 1])
                yield replace(row, head=replace(row.head, id=head_id), tail=replace(row.tail, id=tail_id))


def _hyperred_facts(originals: Originals) -> Iterator[tuple[list[str], Any, Any, str, list[Any]]]:
    for record in json_lines(originals.all("*/hyperred/*")):
        for first, last, start, end, relation, qualifiers in record["relations"][0]:
            yield record["sentences"][0], (first, last + 1), (start, end + 1), relation[3:], qualifiers


def hyperred(originals: Originals) -> Iterator[Row]:
    return (from_words(*fact[:4]) for fact in _hyperred_facts(originals))


def hyperred_qualifiers(originals: Originals) -> Iterator[Row]:
    for words, head, tail, relation, qualifiers in _hyperred_facts(originals):
        for first, last, qualifier in qualifiers:
            for table, entity in ((QUALIFIERS, tail), (HEAD_QUALIFIERS, head)):
                if label := table.get((relation, qualifier[3:])):
                    yield from_words(words, entity, (first, last + 1), label)


def _fields(message: bytes) -> list[Any]:
    """The values in a protocol buffer, read without its schema."""
    return [field.data for field in UnknownFieldSet(Empty.FromString(message))]


def webred(originals: Originals) -> Iterator[Row]:
    """A rater's "no" means "not this relation", so it gives no row."""
    with open_bytes(originals.one("*/webred/*")) as file:
        while header := file.read(12):  # a TFRecord is a length, a checksum, the example and a checksum
            example = file.read(int.from_bytes(header[:8], "little") + 4)[:-4]
            features = map(_fields, _fields(_fields(example)[0]))
            record = {key.decode(): _fields(_fields(value)[0])[0] for key, value in features}
            if 2 * record["num_pos_raters"][0] > record["num_raters"][0]:
                yield from from_marks(
                    record["sentence"].decode(), _WEBRED_MARK, record["relation_id"].decode()
                )


def knowledgenet(originals: Originals) -> Iterator[Row]:
    """A passage was read for one property only, so an unmarked pair may still be related."""
    with zipfile.ZipFile(originals.one("*/knowledgenet/*")) as archive:
        page = archive.read("human_readable-v10-notest.html").decode()
    passages = defaultdict(list)
    for name, passage in re.findall(r">([A-Z_]+)</td><td[^>]*><p> (.*?)</p>", page, re.DOTALL):
        for row in from_marks(html.unescape(passage), _KNOWLEDGENET_MARK, name.replace("_", " ")):
            if name == "EMPLOYEE_OR_MEMBER_OF" and re.search(r"\bmember|\bband\b", row.text):
                if not re.search(r"\bmember of( the)? $", row.gap):
                    continue
                row = row.relabelled("member of")
            passages[row.text, name].append(row)
    for rows in passages.values():
        # Every "his" and "where" that means the entity is marked too. Failing a name, the nearest will do.
        covered: set[str] = set()
        for row in sorted(rows, key=lambda row: (-len(_proper_names(row)), len(row.gap))):
            if len(names := _proper_names(row)) == 2 or not names <= covered:
                covered |= names
                yield row


def _proper_names(row: Row) -> set[str]:
    return {name for name in row.names if not PRONOUN.fullmatch(name)}


def fire(originals: Originals) -> Iterator[Row]:
    """An unlabelled pair has no relation only where FIRE would have labelled one between such types."""
    records = []
    for path in originals.all("*/fire/*"):
        with open_text(path) as file:
            records += json.load(file)
    labelled = Counter(
        frozenset(record["entities"][fact[side]]["type"] for side in ("head", "tail"))
        for record in records
        for fact in record["relations"]
    )
    covered = {
        kinds for kinds, count in labelled.items() if count >= USUALLY_LABELLED and "Action" not in kinds
    }
    for record in records:
        entities, facts = record["entities"], record["relations"]
        ties: dict[int, dict[int, tuple[str, str]]] = defaultdict(dict)
        for fact in facts:
            ties[fact["head"]][fact["tail"]] = fact["type"], "head"
            ties[fact["tail"]][fact["head"]] = fact["type"], "tail"
            row = _fire_row(record, fact["head"], fact["tail"], fact["type"])
            if (row.label, row.head.type) != ("Designation", "Company"):  # "the lender", "the defendant"
                yield row
        for one, other in combinations(range(len(entities)), 2):
            kinds = frozenset(entities[index]["type"] for index in (one, other))
            # Two that are tied to a third are related through it, as buyer and seller, unless tied alike.
            through = any(ties[one][third] != ties[other][third] for third in ties[one].keys() & ties[other])
            if kinds in covered and other not in ties[one] and not through:
                row = _fire_row(record, one, other, NO_RELATION)
                if not is_linked(row):
                    yield row


def _fire_row(record: dict[str, Any], head: int, tail: int, label: str) -> Row:
    first, second = record["entities"][head], record["entities"][tail]
    row = from_words(
        record["tokens"], (first["start"], first["end"]), (second["start"], second["end"]), label
    )
    return replace(
        row, head=replace(row.head, type=first["type"]), tail=replace(row.tail, type=second["type"])
    )
