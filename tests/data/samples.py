"""A few sentences, and ways to write and read them."""

import csv
import io
import json
from pathlib import Path

from relspace.data.marked_text import to_marked
from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, read_instances

CASES = Path(__file__).with_name("cases")
# Sentence, head, tail, relation. Words are set apart by single spaces, as the token formats need.
ROWS = [
    ("Ada Lovelace , a mathematician , married William King .", "Ada Lovelace", "William King", "spouse"),
    ("In 1975 Microsoft was founded by Bill Gates .", "Bill Gates", "Microsoft", "founder"),
    ("Zoë left Köln ; she was glad .", "Zoë", "Köln", "NA"),
    ('" Alien " ( a film ) is by Ridley Scott', "Alien", "Ridley Scott", "director"),
]
HEADER = ("sentence", "head", "tail", "relation")


def mark(text, head, tail):
    return text.replace(head, f"<e1>{head}</e1>", 1).replace(tail, f"<e2>{tail}</e2>", 1)


EXPECTED = [(mark(text, head, tail), label) for text, head, tail, label in ROWS]


def characters(text, name):
    return [text.index(name), text.index(name) + len(name)]


def words(text, name):
    start = len(text[: text.index(name)].split())
    return [start, start + len(name.split())]


def opennre(text, head, tail, label):
    h, t = ({"name": name, "pos": characters(text, name)} for name in (head, tail))
    return {"text": text, "h": h, "t": t, "relation": label}


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def delimited(rows, **style):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **style).writerows(rows)
    return out.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(paths, **options):
    report = ReadReport()
    return list(read_instances(paths, ReadOptions(**options), report=report)), report


def shown(paths, **options):
    return [(to_marked(instance), *instance.labels) for instance in read(paths, **options)[0]]
