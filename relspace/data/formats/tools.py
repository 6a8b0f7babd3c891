"""The JSON of annotation tools and of joint extraction models: a text with its entities and relations."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from relspace.data.files import quote
from relspace.data.formats.annotated import (
    AnnotatedText,
    Annotation,
    Describe,
    Relation,
    annotated_parser,
    pair_up,
)
from relspace.data.formats.columns import LABEL, TEXT, flagged
from relspace.data.formats.flat_records import IN_TEXT, FlatParser, text_in
from relspace.data.formats.source import Counts, Parser
from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.data.labels import unrelated_label
from relspace.data.offsets import readings
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.spans import join_words
from relspace.data.tables import find_column
from relspace.errors import UserError, flag

TRIPLE_LISTS = {
    "triple_list": "CasRel",
    "spo_list": "DuIE",
    "relationMentions": "CoType",
    **dict.fromkeys(("triples", "triplets", "relation_list"), "triples"),
}
# These hold triples in some files, and labels or links in others.
RELATION_LISTS = ("relations", "relation")
TOOL_KEYS = {"annotations", "completions", "result", "spans", "tokens", "passages", *TRIPLE_LISTS}
TPLINKER_KEYS = {"subj_char_span": "subject_span", "obj_char_span": "object_span"}
LINK_ENDS = (("from_id", "to_id"), ("head", "tail"), ("source", "target"), ("subject", "object"))
UNNAMED_RELATION = "related"
# Tools that run in a browser may count UTF-16 units.
IN_BROWSER = readings("char", "utf16", ends=["exclusive"], starts=[0])
IN_BIOMEDICINE = readings("char", "byte", "utf16", ends=["exclusive"], starts=[0])
NO_CONCEPT = ("", "-", "-1")
RELATION_NOTES = ("type", "relation", "novel", "score", "confidence", "evidence")
TAIL_ROLE = re.compile(r"tail|obj(ect)?|target|to|.*2", re.IGNORECASE)


def _value(record: Record, *keys: str) -> Any:
    return record[next((key for key in keys if key in record), keys[0])]


def _link_ends(relation: Record) -> tuple[Any, Any]:
    head, tail = next((keys for keys in LINK_ENDS if keys[0] in relation), LINK_ENDS[0])
    return relation[head], relation[tail]


def _linked(record: Record, _: Counts, options: ReadOptions, in_words: bool) -> list[AnnotatedText]:
    """Entities with offsets, and relations between their ids or, as in SpERT, their places in the list."""
    text, words = join_words(record["tokens"]) if in_words else (record[_text_key(record, options)], None)
    relations: list[Relation] = [
        (*_link_ends(each), _value(each, "type", "label", "relation"))
        for each in record.get("relations") or ()
    ]
    by_place = in_words and not any(type(head) is str for head, _, _ in relations)
    entities = [
        Annotation(
            number if by_place else each.get("id", number),
            [(_value(each, "start_offset", "start"), _value(each, "end_offset", "end"), each.get("text"))],
            each.get("label", each.get("type")),
        )
        for number, each in enumerate(record["entities"])
    ]
    stated, name = relations if "relations" in record else None, record.get("orig_id", record.get("id"))
    return [AnnotatedText([(0, text)], entities, stated, name, words, is_sentence=in_words)]


def _prodigy(record: Record, counts: Counts) -> list[AnnotatedText]:
    if record.get("answer", "accept") != "accept":
        counts["rejected"] += 1
        return []
    entities: dict[Any, Annotation] = {}

    def key_of(span: Record) -> Any:
        key = span["start"], span["end"]
        entities.setdefault(key, Annotation(key, [(*key, span.get("text"))], span.get("label")))
        return key

    for span in record.get("spans") or ():
        key_of(span)
    relations = [
        (key_of(x["head_span"]), key_of(x["child_span"]), x["label"]) for x in record.get("relations") or ()
    ]
    labelled = "relations" in record
    return [
        AnnotatedText(
            [(0, record["text"])], [*entities.values()], relations if labelled else None, record.get("id")
        )
    ]


def _text_key(data: Record, options: ReadOptions) -> str:
    texts = [key for key, value in data.items() if type(value) is str]
    if options.text_column in data:
        return str(options.text_column)
    if key := texts[0] if len(texts) == 1 else find_column(list(data), TEXT):
        return key
    if options.text_column:
        return flagged(list(data), options.text_column)
    raise UserError(f"no key holds the text among {quote(list(data))}; name one with {flag('text_column')}")


def _label_studio(task: Record, counts: Counts, options: ReadOptions) -> list[AnnotatedText]:
    """The annotations that are marked as ground truth, or else every annotator's."""
    if "result" in task:  # cloud storage gets a file for each annotation
        task = task["task"] | {"annotations": [task]}
    done = [x for x in task.get("annotations") or task.get("completions") or () if not x.get("was_cancelled")]
    done = [each for each in done if each.get("ground_truth")] or done
    counts["rejected"] += not done
    documents = []
    for number, annotation in enumerate(done):
        text = task["data"][_text_key(task["data"], options)]
        entities, relations = list[Annotation](), list[Relation]()
        for result in annotation["result"]:
            if result["type"] == "relation":
                ends = result["from_id"], result["to_id"]
                directed = {"right": [ends], "left": [ends[::-1]], "bi": [ends, ends[::-1]]}
                labels = result.get("labels") or UNNAMED_RELATION
                relations += [(*pair, labels) for pair in directed[result.get("direction", "right")]]
            elif result["type"] == "labels":
                value = result["value"]
                name = value.get("text") if "\\n" not in value.get("text", "") else None  # its line breaks
                piece = value["start"], value["end"], name
                entities.append(
                    Annotation(result.get("id", piece), [piece], next(iter(value["labels"]), None))
                )
        name = task.get("id") if len(done) == 1 or "id" not in task else f"{task['id']}.{number + 1}"
        documents.append(AnnotatedText([(0, text)], entities, relations, name))
    return documents


def _glirel(record: Record, _: Counts) -> list[AnnotatedText]:
    text, words = join_words(record["tokenized_text"])
    entities: dict[Any, Annotation] = {}

    def key_of(start: Any, end: Any, kind: Any = None, name: str | None = None) -> Any:
        entities.setdefault((start, end, name), Annotation((start, end), [(start, end, name)], kind))
        return start, end

    for entity in record["ner"]:
        key_of(*entity[:4])
    relations: list[Relation] = []
    for each in record.get("relations") or ():
        head, tail = (
            key_of(*[*x["position"], x.get("type"), x.get("mention")]) for x in (each["head"], each["tail"])
        )
        relations.append((head, tail, each["relation_text"]))
    labelled = "relations" in record
    return [
        AnnotatedText(
            [(0, text)], [*entities.values()], relations if labelled else None, record.get("id"), words
        )
    ]


def by_concept(
    annotations: Sequence[Annotation], relations: Sequence[Relation], counts: Counts
) -> tuple[list[Annotation], list[Relation]]:
    """For relations between concepts. A mention may stand for several, as `breast and lung cancer` does."""
    related = {key for relation in relations for key in relation[:2]}
    mentions = []
    for each in annotations:
        if each.id is None or each.id in NO_CONCEPT:
            mentions.append(each._replace(id=None))
        else:
            concepts = [each.id] if each.id in related else re.split(r"[|,;]", each.id)
            mentions += [each._replace(key=concept, id=concept) for concept in concepts]
    known = {each.key for each in mentions}
    usable = [relation for relation in relations if known.issuperset(relation[:2])]
    counts["unpaired"] += len(relations) - len(usable)
    return mentions, usable


def _bioc_annotation(annotation: Record, number: int) -> Annotation:
    infons, places = annotation.get("infons", {}), annotation["locations"]
    name = annotation.get("text") if len(places) == 1 else None
    pieces = [(int(x["offset"]), int(x["offset"]) + int(x["length"]), name) for x in places]
    concept = next(
        (infons[key] for key in infons if key.lower() in ("identifier", "mesh", "ncbi gene")), None
    )
    return Annotation(annotation.get("id") or (number,), pieces, infons.get("type"), concept)


def bioc(document: Record, counts: Counts) -> Sequence[AnnotatedText]:
    """A relation names two annotations by its nodes, or two concepts by its infons."""
    if "documents" in document:
        return [text for each in document["documents"] for text in bioc(each, counts)]
    passages = document["passages"]
    parts = [document, *passages, *(x for passage in passages for x in passage.get("sentences") or ())]
    listed = (each for part in parts for each in part.get("annotations") or ())
    annotations = [
        _bioc_annotation(each, number)
        for number, each in enumerate(listed)
        if each.get("infons", {}).get("CompositeRole") != "IndividualMention"
    ]
    relations, has_nodes = list[Relation](), False
    for relation in (each for part in parts for each in part.get("relations") or ()):
        infons, nodes = relation["infons"], relation.get("nodes") or ()
        ends = [value for key, value in sorted(infons.items()) if key.lower() not in RELATION_NOTES]
        if len(nodes) == 2 and all(x["refid"] in {each.key for each in annotations} for x in nodes):
            ordered = sorted(nodes, key=lambda node: bool(TAIL_ROLE.fullmatch(node.get("role", ""))))
            ends, has_nodes = [node["refid"] for node in ordered], True
        if len(ends) != 2:
            raise UserError(f"the relation {quote(relation)} does not name two entities")
        head, tail = (end["identifier"] if type(end) is dict else end for end in ends)
        relations.append((head, tail, infons.get("type") or infons.get("relation") or UNNAMED_RELATION))
    if not has_nodes:
        annotations, relations = by_concept(annotations, relations, counts)
    pieces = (x for each in passages for x in ([each] if each.get("text") else each.get("sentences") or ()))
    texts = [(int(each["offset"]), each["text"]) for each in pieces]
    return [AnnotatedText(texts, annotations, relations, document.get("id"))]


def _triple_rows(record: Record, options: ReadOptions) -> Iterator[Record]:
    """Each triple beside its text, as the row of a table."""
    text = record[_text_key(record, options)]
    for triple in next(record[key] for key in (*TRIPLE_LISTS, *RELATION_LISTS) if key in record) or ():
        if type(triple) is list and len(triple) == 3:
            yield {"text": text, **dict(zip(("subject", "predicate", "object"), triple, strict=True))}
        elif type(triple) is not dict:
            raise UserError(f"a triple is a subject, a relation and an object, not {quote(triple)}")
        elif type(slots := triple.get("object")) is dict and "@value" in slots:  # DuIE 2 has further slots
            for slot, name in slots.items():
                label = triple["predicate"] + ("" if slot == "@value" else f"_{slot}")
                kind = triple.get("object_type", {}).get(slot)
                yield triple | {"text": text, "predicate": label, "object": name, "object_type": kind}
        else:
            has_label = find_column(list(triple), LABEL)
            row = {TPLINKER_KEYS.get(key, str(key)): value for key, value in triple.items()}
            yield row | {"text": text} | ({} if has_label else {"label": triple.get("type")})


def _triple_parser(name: str, records: Sequence[Record], options: ReadOptions) -> Parser:
    sample: list[Record] = []
    for record in records:
        with suppress(*ROW_ERRORS):
            sample += _triple_rows(record, options)
    usual = {"text": "", "subject": "", "predicate": "", "object": ""}
    flat = FlatParser(sample or [usual], options, "text", inside_words=name == "DuIE")

    def parse(record: Record, counts: Counts) -> list[Instance]:
        stated = [each for row in _triple_rows(record, options) for each in flat(row, counts)]
        relations = list[Relation]()
        text = text_in(record, _text_key(record, options))[0]
        document = AnnotatedText([(0, text)], [], relations, record.get("id"), by_name=True)
        for each in stated:
            if not each.labels:
                raise UserError(f"a triple has no relation; name its key with {flag('label_column')}")
            head, tail = ((entity.start, entity.end) for entity in (each.head, each.tail))
            document.add(head, each.head)
            document.add(tail, each.tail)
            relations.append((head, tail, list(each.labels)))
        return pair_up(document, unrelated_label(options.no_relation), counts)

    return parse


def _is_triple(item: Any) -> bool:
    if type(item) is list:
        return [type(part) for part in item] == [str, str, str]
    return type(item) is dict and type(item.get("head", item.get("subject"))) in (str, dict)


def format_of(record: Record, lists: set[str]) -> str | None:
    """`lists` are the keys of the record that hold lists."""

    def starts_with(key: str, field: str) -> bool:
        return key in lists and all(type(each) is dict and field in each for each in record[key][:1])

    def links_entities() -> bool:
        ids = [each.get("id") for each in record["entities"] if type(each) is dict]
        ends = (x.get(key) for x in record["relations"][:1] if type(x) is dict for key, _ in LINK_ENDS)
        return not record["relations"] or any(type(end) is int or (end and end in ids) for end in ends)

    if type(record.get("data")) is dict and not lists.isdisjoint(("annotations", "completions")):
        return "Label Studio"
    if "result" in lists and type(record.get("task")) is dict:
        return "Label Studio"
    if {"annotator", "annotation_id"} <= record.keys() and any(starts_with(x, "labels") for x in lists):
        raise UserError("Label Studio leaves the relations out of JSON-MIN; export the project as JSON")
    if starts_with("passages", "offset") or starts_with("documents", "passages"):
        return "BioC"
    if {"tokenized_text", "ner"} <= lists:
        return "GLiREL"
    if (
        "text" in record
        and starts_with("relations", "head_span")
        and not lists.isdisjoint(("spans", "tokens"))
    ):
        return "Prodigy"
    if "tokens" in lists and starts_with("entities", "start"):
        return "SpERT"
    if {"entities", "relations"} <= lists and links_entities():
        if starts_with("entities", "start_offset"):
            return "doccano"
        if starts_with("entities", "start"):
            return "linked entities"
    if any(_is_triple(x) for key in lists.intersection(RELATION_LISTS) for x in record[key][:1]):
        return "triples"
    return next((name for key, name in TRIPLE_LISTS.items() if key in lists), None)


def parser_of(name: str, records: Sequence[Record], options: ReadOptions) -> Parser:
    known: dict[str, tuple[Describe, Any]] = {
        "Label Studio": (partial(_label_studio, options=options), IN_BROWSER),
        "doccano": (partial(_linked, options=options, in_words=False), IN_BROWSER),
        "linked entities": (partial(_linked, options=options, in_words=False), IN_TEXT),
        "Prodigy": (_prodigy, IN_BROWSER),
        "BioC": (bioc, IN_BIOMEDICINE),
        "SpERT": (partial(_linked, options=options, in_words=True), readings("word", starts=[0])),
        "GLiREL": (_glirel, readings("word", ends=["inclusive", "exclusive"], starts=[0])),
    }
    if name not in known:
        return _triple_parser(name, records, options)
    return annotated_parser(known[name][0], records, known[name][1], options)
