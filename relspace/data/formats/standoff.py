"""Annotations that stand beside their text in lines or XML: brat, PubTator, DrugProt, BioC and DDI."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from relspace.data.files import (
    MAX_ROW_CHARACTERS,
    ROW_TOO_LONG,
    error_at,
    numbered_lines,
    open_bytes,
    open_text,
    quote,
)
from relspace.data.formats.annotated import AnnotatedText, Annotation, Describe, Relation, annotated_parser
from relspace.data.formats.source import Counts, RowSource
from relspace.data.formats.tools import IN_BIOMEDICINE, IN_BROWSER, bioc, by_concept
from relspace.data.inputs import Origin, peek
from relspace.data.json_lines import Record
from relspace.data.labels import unrelated_label
from relspace.data.offsets import Reading, readings
from relspace.data.options import ReadOptions
from relspace.errors import UserError

PUBTATOR_PASSAGE = re.compile(r"([^|\t\n]+)\|([ta])\|(.*)")
XML_START = re.compile(r"<(\?xml|!DOCTYPE|!--|collection|corpus|document)")
# DrugProt's own files say "abstracs".
DRUGPROT_PART = re.compile(r"(.*)(abstract?s|entities|relations|gold_standard)(.*\.tsv(?:\.gz)?)")
SAMPLE_TEXTS = 20

Rows = Iterator[tuple[int, Any]]


def _source(
    name: str,
    origin: Origin,
    rows: Rows,
    describe: Describe,
    possible: Sequence[Reading],
    options: ReadOptions,
) -> RowSource:
    first, rows = peek(rows, SAMPLE_TEXTS)
    return RowSource(
        name, origin, rows, annotated_parser(describe, [row for _, row in first], possible, options)
    )


def _pieces(spans: Sequence[Sequence[str]], name: str) -> list[tuple[Any, Any, str | None]]:
    """The text of an entity with gaps is that of its pieces, joined by spaces."""
    if len(spans) == 1:
        return [(spans[0][0], spans[0][1], name)]
    return [(start, end, None) for start, end in spans]


def _brat(row: tuple[str, str, list[str]], counts: Counts) -> list[AnnotatedText]:
    name, text, lines = row
    entities, relations, triggers = list[Annotation](), list[Relation](), dict[str, str]()
    for line in lines:
        key, rest, mention = (*line.rstrip("\n").split("\t", 2), "", "")[:3]
        label, *arguments = rest.split() or [""]
        ends = [each.rpartition(":")[2] for each in arguments]
        if key[:1] == "T" and len(arguments) > 1:
            spans = [each.split() for each in " ".join(arguments).split(";")]
            entities.append(Annotation(key, _pieces(spans, mention), label))
        elif key[:1] == "R" and len(ends) == 2:
            head, tail = ends[::-1] if arguments[0].lower().startswith("arg2:") else ends
            relations.append((head, tail, label))
        elif key == "*":
            relations += [(head, tail, label) for head in ends for tail in ends if head != tail]
        elif key[:1] == "E":
            triggers[key] = label.rpartition(":")[2]
            counts["events"] += 1
        elif not (rest and key[:1] in "AMN#"):  # attributes, links and notes
            raise UserError(f"{quote(line.strip())} is no line of brat's")
    relations = [(triggers.get(str(h), h), triggers.get(str(t), t), label) for h, t, label in relations]
    # Git and editors change line ends and the byte order mark, which the offsets may or may not count.
    forms = [mark + each for each in (text, text.replace("\r\n", "\n")) for mark in ("", " ")]
    pieces = [piece for each in entities for piece in each.pieces if piece[2]]
    fitting = (x for x in forms if all(x[int(start) : int(end)] == words for start, end, words in pieces))
    return [AnnotatedText([(0, next(fitting, text))], entities, relations, name)]


def _brat_rows(path: Path, encoding: str | None) -> Rows:
    if not (beside := path.with_suffix(".txt")).is_file():
        raise UserError(f"{path} has no {beside.name} beside it")
    with open_text(beside, "", encoding) as file:
        if len(text := file.read(MAX_ROW_CHARACTERS + 1)) > MAX_ROW_CHARACTERS:
            raise error_at(beside, 1, ROW_TOO_LONG)
    yield 1, (path.stem, text, [line for _, line in numbered_lines(path, encoding)])


def _abstract(title: str, abstract: str) -> list[tuple[int, str]]:
    return [(0, title), (len(title) + 1, abstract)]


def _pubtator_rows(path: Path, encoding: str | None) -> Rows:
    first, lines = 0, list[str]()
    for number, line in numbered_lines(path, encoding):
        if lines and (found := PUBTATOR_PASSAGE.match(line)) and found[2] == "t":
            yield first, lines
            lines = []
        first = first if lines else number
        lines.append(line.rstrip("\n"))
    yield first, lines


def _pubtator(lines: list[str], counts: Counts) -> list[AnnotatedText]:
    name, texts = lines[0].partition("|")[0], {"t": "", "a": ""}
    entities, relations = list[Annotation](), list[Relation]()
    for line in lines:
        cells = line.split("\t")
        if (found := PUBTATOR_PASSAGE.fullmatch(line)) and found[1] == name:
            texts[found[2]] = found[3]
        elif cells[0] != name or len(cells) < 4:
            raise UserError(f"{quote(line)} is no annotation of the document {quote(name)}")
        elif cells[1].isdecimal() and len(cells) > 4:
            concept = cells[5].strip() if len(cells) > 5 else None
            entities.append(Annotation((*cells[1:3],), [(cells[1], cells[2], cells[3])], cells[4], concept))
        else:
            relations.append((cells[2].strip(), cells[3].strip(), cells[1]))
    return [AnnotatedText(_abstract(*texts.values()), *by_concept(entities, relations, counts), name)]


def _drugprot_files(path: Path) -> dict[str, Path]:
    """By part. Empty unless the abstracts and the entities lie side by side."""
    if not (found := DRUGPROT_PART.fullmatch(path.name)):
        return {}
    parts = ("abstracts", "abstracs", "entities", "relations")
    files = {
        part.replace("cs", "cts"): x
        for part in parts
        if (x := path.with_name(found[1] + part + found[3])).is_file()
    }
    if not {"abstracts", "entities"} <= files.keys():
        return {}
    with open_text(files["entities"], errors="replace") as file:
        return files if re.match(r"[^\t\n]+\tT\d+\t", file.read(200)) else {}


def _drugprot_rows(files: dict[str, Path], encoding: str | None) -> Rows:
    def rows(part: str) -> Iterator[tuple[int, list[str]]]:
        return (
            (number, line.rstrip("\n").split("\t")) for number, line in numbered_lines(files[part], encoding)
        )

    beside: dict[str, dict[str, list[list[str]]]] = {
        part: defaultdict(list) for part in files if part != "abstracts"
    }
    for part, table in beside.items():
        for _, cells in rows(part):
            table[cells[0]].append(cells)
    for number, cells in rows("abstracts"):
        yield number, (cells, *(table.pop(cells[0], []) for table in beside.values()))
    for part, table in beside.items():
        if table:
            raise UserError(f"{files[part]} annotates {quote(list(table))}, which {files['abstracts']} lacks")


def _drugprot(row: Sequence[Any], _: Counts) -> list[AnnotatedText]:
    """ChemProt's original files have the same layout, with two more columns before the label."""
    (name, title, abstract), listed, *related = row
    entities = [Annotation(key, [(start, end, text)], kind) for _, key, kind, start, end, text in listed]
    relations: list[Relation] = [
        (head.rpartition(":")[2], tail.rpartition(":")[2].strip(), label)
        for rows in related
        for *_, label, head, tail in rows
    ]
    return [AnnotatedText(_abstract(title, abstract), entities, relations if related else None, name)]


def _as_bioc_json(element: ElementTree.Element) -> Record:
    record: Record = {**element.attrib, "infons": {}}
    for child in element:
        if child.tag == "infon":
            record["infons"][child.get("key")] = child.text or ""
        elif child.tag in ("id", "offset", "text"):
            record[child.tag] = child.text or ""
        else:
            record.setdefault(f"{child.tag}s", []).append(_as_bioc_json(child))
    return record


def _ddi(document: ElementTree.Element, no_relation: str) -> Iterator[AnnotatedText]:
    def label_of(pair: dict[str, str]) -> str | None:
        holds = pair.get("ddi", pair.get("interaction", "")).lower()
        return {"true": pair.get("type", "interaction"), "false": no_relation}.get(holds)

    for sentence in document.iter("sentence"):
        entities = [
            Annotation(
                x["id"],
                _pieces([s.split("-") for s in re.split("[;,]", x["charOffset"])], x["text"]),
                x.get("type"),
            )
            for x in (each.attrib for each in sentence.iter("entity"))
        ]
        pairs = [each.attrib for each in sentence.iter("pair")]
        relations: list[Relation] = [(pair["e1"], pair["e2"], label_of(pair)) for pair in pairs]
        text, name = sentence.attrib["text"], sentence.get("id")
        yield AnnotatedText([(0, text)], entities, relations, name, is_sentence=True, lists_all_pairs=True)


def _xml_documents(path: Path) -> Rows:
    try:
        with open_bytes(path) as file:
            elements, number = ElementTree.iterparse(file), 0
            for _, element in elements:
                if element.tag == "document":
                    kept = ElementTree.Element("document")
                    kept.extend(element)
                    element.clear()  # so that memory holds few documents at a time
                    yield (number := number + 1), kept
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise error if isinstance(error, UserError) else UserError(f"{path} is broken XML: {error}") from None
    if not number:
        raise UserError(
            f"{path} is XML with the root <{element.tag}>, but has no <document> as BioC and DDI do"
        )


def _xml_source(path: Path, options: ReadOptions) -> RowSource:
    origin, (first, rows) = Origin(str(path), ", document {line}"), peek(_xml_documents(path), SAMPLE_TEXTS)
    if any(document.find("passage") is not None for _, document in first):
        records = ((number, _as_bioc_json(document)) for number, document in rows)
        return _source("BioC", origin, records, bioc, IN_BIOMEDICINE, options)
    if any(document.find("sentence[@text]") is not None for _, document in first):
        possible, none = (
            readings("char", ends=["inclusive", "exclusive"], starts=[0]),
            unrelated_label(options.no_relation),
        )
        return _source("DDI", origin, rows, lambda row, _: list(_ddi(row, none)), possible, options)
    tags = quote(sorted({child.tag for child in first[0][1]}))
    raise UserError(f"{path} is XML whose documents hold {tags}, not BioC's passages or DDI's sentences")


def text_source(path: Path, sample: str, options: ReadOptions) -> RowSource | None:
    if XML_START.match(sample):
        return _xml_source(path, options)
    if (found := PUBTATOR_PASSAGE.match(sample)) and found[2] == "t" and f"\n{found[1]}|a|" in sample:
        origin, rows = (
            Origin(str(path), ", the document on line {line}"),
            _pubtator_rows(path, options.encoding),
        )
        return _source("PubTator", origin, rows, _pubtator, IN_BIOMEDICINE, options)
    return None


def file_set_source(path: Path, options: ReadOptions) -> RowSource | None:
    """Of the formats whose parts lie in several files."""
    if path.suffix == ".ann":
        return _source(
            "brat", Origin(str(path), ""), _brat_rows(path, options.encoding), _brat, IN_BROWSER, options
        )
    if files := _drugprot_files(path):
        rows = _drugprot_rows(files, options.encoding)
        return _source("DrugProt", Origin(str(files["abstracts"])), rows, _drugprot, IN_BIOMEDICINE, options)
    return None


def lead_files(files: Sequence[Path]) -> dict[Path, Path | None]:
    """A set of files is read once: the first that is named maps to the one to open, the others to None."""
    leads: dict[Path, Path | None] = {}
    seen = set()
    for path in dict.fromkeys(files):
        is_brat = path.suffix in (".ann", ".txt") and path.with_suffix(".ann").is_file()
        if lead := path.with_suffix(".ann") if is_brat else _drugprot_files(path).get("abstracts"):
            leads[path] = None if lead in seen else lead
            seen.add(lead)
    return leads
