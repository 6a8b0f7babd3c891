"""N-Triples and Turtle as facts and names."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from relspace.data.files import error_at, numbered_lines, open_bytes, plain_suffix, quote
from relspace.data.labels import spelling_key
from relspace.errors import UserError
from relspace.runtime.process import patched

SUFFIXES = (".nt", ".ntriples", ".ttl", ".turtle")
NAMING = re.compile(
    r"https?://(www\.w3\.org/(2000/01/rdf-schema#label|2004/02/skos/core#(pref|alt)Label)"
    r"|schema\.org/(name|alternateName)|xmlns\.com/foaf/0\.1/name)"
)
# Wikidata's items and properties go by their ids everywhere else.
WIKIDATA = re.compile(r"https?://www\.wikidata\.org/(entity|prop/direct)/(?=[PQ]\d+$)")

Triple = tuple[str, str, str]


def is_rdf(source: object) -> bool:
    return isinstance(source, Path) and plain_suffix(source) in SUFFIXES


def _local_name(iri: str) -> str:
    return unquote(re.split(r"[#/]", iri.rstrip("#/"))[-1])


def _n_triples(path: Path, encoding: str | None) -> Iterator[Any]:
    from rdflib.exceptions import ParserError
    from rdflib.plugins.parsers.ntriples import W3CNTriplesParser

    class Sink(list[Any]):
        def triple(self, *terms: Any) -> None:
            self.append(terms)

    sink: Any = Sink()
    parser = W3CNTriplesParser(sink)
    for number, line in numbered_lines(path, encoding):
        parser.line = line.rstrip("\n")
        try:
            parser.parseline()
        except (ParserError, ValueError):
            raise error_at(path, number, f"{quote(line.strip())} is no line of N-Triples") from None
        yield from sink
        sink.clear()


def _turtle(path: Path) -> list[Any]:
    import rdflib

    triples = []

    class InOrder(rdflib.Graph):
        def add(self, triple: Any) -> Any:
            triples.append(triple)

    with open_bytes(path) as file:
        content = file.read()
    try:
        InOrder().parse(data=content.removeprefix(b"\xef\xbb\xbf"), format="turtle", publicID="urn:file/")
    except Exception as error:  # the parser also fails by assertions and by reading past the end
        raise UserError(f"{path} is not Turtle: {quote(' '.join(str(error).split()))}") from None
    return triples


def read_rdf(path: Path, encoding: str | None = None) -> tuple[list[Triple], list[Triple]]:
    """The facts, and rows of an id, a name and an empty type.

    What has no label is named by the end of its IRI, and a literal by itself."""
    from rdflib import BNode, Literal

    facts, labels, unlabelled = list[Triple](), list[Triple](), dict[str, str]()
    ids, english = dict[Any, str](), dict[str, str]()

    def id_of(term: Any) -> str:
        if term not in ids:
            is_literal, is_blank = isinstance(term, Literal), isinstance(term, BNode)
            name = (
                f"_:{len(ids)}" if is_blank else str(term).strip() if is_literal else WIKIDATA.sub("", term)
            )
            ids[term] = name
            unlabelled[name] = "" if is_blank else name if is_literal else _local_name(name).replace("_", " ")
        return ids[term]

    is_turtle = plain_suffix(path) in SUFFIXES[2:]
    with patched(logging.getLogger("rdflib.term"), disabled=True):  # it logs a traceback for every odd date
        for head, relation, tail in _turtle(path) if is_turtle else _n_triples(path, encoding):
            if not (isinstance(tail, Literal) and NAMING.fullmatch(relation)):
                facts.append((id_of(head), id_of(relation), id_of(tail)))
            else:
                labels.append((id_of(head), str(tail).strip(), ""))
                if (tail.language or "en").startswith("en") and not relation.endswith(
                    ("altLabel", "alternateName")
                ):
                    english.setdefault(labels[-1][0], labels[-1][1])
    spellings, relations = dict[str, str](), dict.fromkeys(relation for _, relation, _ in facts)
    for relation in relations:  # two vocabularies may have one relation
        name = english.get(relation) or _local_name(relation)
        relations[relation] = spellings.setdefault(spelling_key(name), name)
    for name, _, _ in labels:
        unlabelled.pop(name, None)
    names = [*labels, *((name, words, "") for name, words in unlabelled.items() if words)]
    return (
        [(head, str(relations[relation]), tail) for head, relation, tail in facts if tail],
        [row for row in names if row[0] not in relations],
    )
