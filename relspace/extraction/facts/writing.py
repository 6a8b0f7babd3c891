"""Facts as a table, as Turtle or as GraphML. Streamed, as RDF and graph libraries hold a whole graph."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import escape

from relspace.data.files import create_bytes, plain_suffix
from relspace.data.writing import json_line, output_format, write_rows
from relspace.errors import UserError
from relspace.extraction.facts.merging import FactGraph, GraphNode

BASE = "urn:relspace:"
TURTLE_PREFIXES = f"""@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rs: <{BASE}term/> .

"""
NODE_KEYS = {"label": "string", "type": "string", "entity_id": "string"}
EDGE_KEYS = {
    "relation": "string",
    "count": "long",
    "score": "double",
    "symmetric": "boolean",
    "evidence": "string",
}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _json(value: object) -> str:
    """Turtle's strings, numbers and truth values are JSON's."""
    return json_line(value)[:-1].decode()


def _iri(kind: str, name: str) -> str:
    return f"<{BASE}{kind}/{quote(name, safe='')}>"


def _resource(node: GraphNode) -> str:
    if node.id.startswith(("http://", "https://")):
        return f"<{quote(node.id, safe=':/?#@!$&()*+,;=%')}>"
    return _iri(*node.key.split("/", 1))


def _is_literal(node: GraphNode) -> bool:
    return node.key.startswith("value/")


def _properties(record: dict[str, object]) -> str:
    plain = dict[str, object]()
    for key, value in record.items():
        if isinstance(value, list):
            plain |= {key.replace("pos", "start"): value[0], key.replace("pos", "end"): value[1]}
        elif value is not None:
            plain[key] = value
    return " ; ".join(f"rs:{key} {_json(value)}" for key, value in plain.items())


def _described(node: GraphNode) -> str:
    kind = f" ; a {_iri('type', node.type)}" if node.type else ""
    return f"{_resource(node)} rdfs:label {_json(node.name)}{kind} .\n"


def _turtle(graph: FactGraph) -> Iterator[str]:
    yield TURTLE_PREFIXES
    yield from (_described(node) for node in graph.nodes() if not _is_literal(node))
    relations = set[str]()
    for head, tail, fact in graph.edges():
        relation = _iri("relation", fact["relation"].replace(" ", "_"))
        if relation not in relations:
            relations.add(relation)
            kind = " ; a owl:SymmetricProperty" * fact["symmetric"]
            yield f"\n{relation} rdfs:label {_json(fact['relation'])}{kind} .\n"
        if _is_literal(head):  # which no subject can be
            yield _described(head)
        subject, value = _resource(head), _json(tail.name) if _is_literal(tail) else _resource(tail)
        evidence = ",\n    ".join(f"[ {_properties(each)} ]" for each in fact["evidence"])
        yield (
            f"\n{subject} {relation} {value} .\n"
            f"[] a rdf:Statement ; rdf:subject {subject} ; rdf:predicate {relation} ; rdf:object {value} ;\n"
            f"  {_properties({key: fact[key] for key in ('count', 'score')})} ;\n  rs:evidence {evidence} .\n"
        )


def _data(values: dict[str, object]) -> str:
    texts = {key: x if isinstance(x, str) else _json(x) for key, x in values.items() if x not in (None, "")}
    return NOT_IN_XML.sub(
        "\ufffd", "".join(f'<data key="{key}">{escape(x)}</data>' for key, x in texts.items())
    )


def _graphml(graph: FactGraph) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for owner, keys in (("node", NODE_KEYS), ("edge", EDGE_KEYS)):
        for name, kind in keys.items():
            yield f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'
    yield '<graph edgedefault="directed">\n'
    for node in graph.nodes():
        values = dict[str, object](zip(NODE_KEYS, (node.name, node.type, node.id), strict=True))
        yield f'<node id="{quote(node.key)}">{_data(values)}</node>\n'
    for head, tail, fact in graph.edges():
        values = {key: fact[key] for key in EDGE_KEYS}
        yield f'<edge source="{quote(head.key)}" target="{quote(tail.key)}">{_data(values)}</edge>\n'
    yield "</graph>\n</graphml>\n"


GRAPHS = {".ttl": _turtle, ".graphml": _graphml}


def _write_graph(path: Path, graph: FactGraph) -> None:
    with create_bytes(path) as file:
        file.writelines(map(str.encode, GRAPHS[plain_suffix(path)](graph)))


def _write_records(path: Path, graph: FactGraph) -> None:
    write_rows(path, graph.facts())


def _write_table(path: Path, graph: FactGraph) -> None:
    """The best evidence also gets columns of its own, for people to read."""
    rows = (
        fact | {key: evidence[0][key] for key in ("document", "sentence")} | {"evidence": evidence}
        for fact in graph.facts()
        for evidence in [fact.pop("evidence")]
    )
    write_rows(path, rows)


def writer_for(path: Path) -> Callable[[Path, FactGraph], None]:
    """Refuses a name that gives no format."""
    if plain_suffix(path) in GRAPHS:
        return _write_graph
    try:
        return _write_records if output_format(path).startswith("json") else _write_table
    except UserError as error:
        raise UserError(f"{error}; a graph ends in {' or '.join(GRAPHS)}") from None
