"""Raw text to triples, and triples to facts."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from relspace.api.inputs import labels_in, read_labelled
from relspace.data.files import quote
from relspace.data.inputs import Data, paths_in
from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.data.labels import no_relation_label, spelling_key
from relspace.data.options import ReadOptions
from relspace.errors import UserError, flag
from relspace.extraction.entity_types import matching_types
from relspace.extraction.loading import check_min_score, check_scorer, load_scorer
from relspace.extraction.options import TextOptions
from relspace.extraction.schema import RelationType, read_schema, schema_of
from relspace.model.folder.argument import Model
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.runtime.arguments import given, require, take_all
from relspace.runtime.atomic import check_output_file
from relspace.runtime.result import Result

Relations = Iterable[str] | Mapping[str, str]


def _with_examples(
    schema: list[RelationType], rows: list[Instance]
) -> tuple[list[RelationType], list[Instance]]:
    """Each example takes its relation's label, or none. Without a schema, the labels are the phrases."""
    known = {spelling_key(words): each.label for each in schema for words in (each.phrase, each.label)}
    others = [label for label in labels_in(rows) if spelling_key(label) not in known]
    unrelated = no_relation_label(others)
    others = [label for label in others if label != unrelated]
    if not schema:
        if not others:
            raise UserError(f"{flag('examples')} has no relation; name some with {flag('relations')}")
        return _with_examples(schema_of(others), rows)
    if others:
        raise UserError(
            f"{flag('examples')} has the label {quote(others[0])}, which is none of the relations "
            f"{quote([each.label for each in schema])}; add it to them, or label those rows NA"
        )
    return schema, [
        replace(row, labels=tuple(known[spelling_key(x)] for x in row.labels if x != unrelated))
        for row in rows
    ]


def _wanted(
    relations: Relations | None, schema: Data | None, examples: Data | None, encoding: str | None
) -> tuple[list[RelationType], list[Instance]]:
    if given(relations) and given(schema):
        raise UserError(f"give {flag('relations')} or {flag('schema')}, not both")
    wanted = read_schema(schema, encoding) if given(schema) else []
    if given(relations):
        wanted = schema_of(cast(Relations, relations))
    if not given(examples):
        return wanted, []
    return _with_examples(wanted, *read_labelled(ReadOptions(encoding=encoding), examples=examples))


class Extraction:
    """`extract`, for more triples than memory holds. Iterating finds them, and fills `candidates.counts`."""

    def __init__(
        self,
        text: Data,
        relations: Relations | None = None,
        *,
        schema: Data | None = None,
        examples: Data | None = None,
        model: Model = DEFAULT_ENCODER,
        min_score: float | None = None,
        device: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        names = None if isinstance(options.get("names"), str | os.PathLike) else options.pop("names", None)
        entities = take_all(TextOptions, options)
        require(text=text)
        entities.check(paths_in(text, texts=True), names is not None)
        check_min_score(min_score)
        self.min_score = min_score
        wanted, rows = _wanted(relations, schema, examples, encoding)
        check_scorer(model, wanted)
        if hasattr(model, "device"):
            device = device or str(model.device)

        from relspace.extraction.candidates import Candidates
        from relspace.extraction.entities import listed_names

        source = None if names is None else listed_names(names, entities.ignore_case)
        self.candidates = candidates = Candidates(text, entities, device, encoding, source)
        types = candidates.types or candidates.source.types
        candidates.left_out -= matching_types((x for r in wanted for x in r.head_types + r.tail_types), types)
        if any(each.is_about_amounts and not each.tail_types for each in wanted):
            candidates.left_out = frozenset()
        self.scorer = load_scorer(model, wanted, rows, types, device)

    def __iter__(self) -> Iterator[Record]:
        from relspace.extraction.triples import find_triples

        return find_triples(self.scorer, self.candidates.passages(), self.min_score)


def extract(
    text: Data,
    relations: Relations | None = None,
    *,
    schema: Data | None = None,
    examples: Data | None = None,
    model: Model = DEFAULT_ENCODER,
    min_score: float | None = None,
    **options: Any,
) -> list[Record]:
    """Find the triples in raw documents, as `relspace extract` does.

    Args:
        text: Documents: a path, a list of texts, dicts, a DataFrame or a Dataset.
        relations: Phrases such as "founded by", or a dict from each to its description.
        schema: Instead of those, a path or rows with phrase, description, head and tail types and symmetry.
        examples: A few labelled sentences. Those labelled NA state none of the relations.
        model: The encoder that matches phrases or, without any of the three above, a classifier.
        min_score: The lowest probability kept.
        **options: `device`, `encoding`, and the fields of `TextOptions`. `names` also takes rows. The
            default tagger and encoder stay loaded between calls.

    Returns:
        A record for each triple, with `head`, `relation`, `tail`, `score` and its evidence.

    Example:
        >>> triples = relspace.extract(["Ada Voss founded Acme."], ["founded by"])
        >>> pandas.DataFrame(triples)[["head", "relation", "tail", "score"]]
    """
    settings = {"schema": schema, "examples": examples, "model": model, "min_score": min_score}
    return list(Extraction(text, relations, **settings, **options))  # type: ignore[arg-type]


def facts(data: Data, *, min_score: float = 0.0, encoding: str | None = None) -> list[Record]:
    """Merge triples into facts, as `relspace facts` does.

    Args:
        data: Triples: what `extract` returned or wrote, or any table of head, relation and tail.
        min_score: Leave out the triples that score less.
        encoding: Of the files, if it is not UTF-8.

    Returns:
        A record for each fact, with its `count`, its best `score` and its `evidence`.

    Example:
        >>> relspace.facts(relspace.extract(Path("news"), ["founded by"]))[0]["evidence"]
    """
    from relspace.extraction.facts.merging import merged

    check_min_score(min_score)
    with merged(data, min_score, encoding) as graph:
        return list(graph.facts())


def write_facts(
    data: Data,
    out: str | Path,
    *,
    min_score: float = 0.0,
    overwrite: bool = False,
    encoding: str | None = None,
) -> Result:
    """Write `facts` to a file, in bounded memory.

    Args:
        data, min_score, encoding: As for `facts`.
        out: Its name gives the format: .csv, .tsv, .parquet, .jsonl, .json, .ttl or .graphml.
        overwrite: Replace it if it exists.

    Returns:
        The numbers of `triples`, `facts` and `entities`.

    Example:
        >>> relspace.write_facts("triples.jsonl", "graph.ttl").facts
    """
    from relspace.extraction.facts.merging import merged
    from relspace.extraction.facts.writing import writer_for

    write = writer_for(out := Path(out))
    check_min_score(min_score)
    check_output_file(out, paths_in(data), overwrite)
    with merged(data, min_score, encoding) as graph:
        write(out, graph)
        return Result(graph.counts)
