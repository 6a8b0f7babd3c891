"""From the user's files to facts and textual triples."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from relspace.data.facts import read_facts
from relspace.data.inputs import Items
from relspace.data.instance import Instance
from relspace.data.labels import choose_no_relation
from relspace.data.options import ReadOptions
from relspace.data.reading import DEFAULT_OPTIONS, ReadReport, expand_paths, read_every_row, read_instances
from relspace.data.text_triples import read_text_triples
from relspace.errors import UserError
from relspace.glore.completion.data import FACTS, TEXT, Knowledge, gather, vocabulary
from relspace.glore.completion.settings import HeldOutShares
from relspace.glore.completion.text import Sentences
from relspace.glore.graph.chunks import as_chunks, read_chunks
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.glore.paths.shortest import read_path

Inputs = Sequence[Path | Items]

log = logging.getLogger(__name__)


def _each(inputs: Inputs) -> list[Path | Items]:
    return [one for each in inputs for one in (expand_paths(each) if isinstance(each, Path) else [each])]


def _fact_tables(paths: Inputs, by_id: bool, options: ReadOptions) -> pa.Table:
    tables = (
        pa.table(read_facts(path, by_id, encoding=options.encoding), schema=FACTS) for path in _each(paths)
    )
    return pa.concat_tables([FACTS.empty_table(), *tables])


def _first_sentence(paths: Inputs, options: ReadOptions) -> Instance | None:
    try:
        return next(read_instances(paths, options, report=ReadReport()), None)
    except UserError:
        return None


def _by_kind(paths: Inputs, options: ReadOptions) -> tuple[Inputs, Inputs]:
    """The files of sentences, and the others."""
    files = _each(paths)
    sentences = [path for path in files if _first_sentence([path], options)]
    return sentences, [each for each in files if not any(each is one for one in sentences)]


def _scored_sentences(files: Inputs, options: ReadOptions, pipeline: str | None = None) -> Sentences:
    return Sentences.of(as_chunks(read_every_row(files, options, labelled=True)), pipeline, labelled=True)


def _related(tables: list[pa.Table], options: ReadOptions) -> list[pa.Table]:
    """Without the rows that say that there is no relation."""
    labels = vocabulary(*(table["relation"] for table in tables)).to_pylist()
    none = choose_no_relation(labels, options.no_relation) if labels else None
    return (
        tables if none is None else [table.filter(pc.not_equal(table["relation"], none)) for table in tables]
    )


def read_knowledge(
    *,
    facts: Inputs = (),
    data: Inputs = (),
    text_lines: Inputs = (),
    dev: Inputs = (),
    test: Inputs = (),
    split: HeldOutShares | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    pipeline: str = DEFAULT_PIPELINE,
) -> Knowledge:
    """`dev` and `test` are tables of facts, or sentences: their labels are held out, their text is used."""
    first = _first_sentence(data, options)
    by_id = first is None or first.head.id is not None
    held_out = [_by_kind(paths, options) for paths in (dev, test)]
    tables = [_fact_tables(paths, by_id, options) for paths in (facts, *(others for _, others in held_out))]
    lines = [read_text_triples(path, read_path, encoding=options.encoding) for path in _each(text_lines)]
    parts = [
        Sentences.of(read_chunks(data, options, labelled=not facts), pipeline, labelled=not facts),
        *(_scored_sentences(files, options, pipeline) for files, _ in held_out),
    ]
    if missing := sum(each.table["path"].null_count for each in parts):
        log.warning(f"no path: {missing:,} of {sum(len(each.table) for each in parts):,} sentences")
    entities = vocabulary(*(table[end] for table in tables for end in ("head", "tail"))) if facts else None
    for number in range(bool(facts), len(parts)):  # beside a table of facts, `data` needs no labels
        tables[number] = pa.concat_tables([tables[number], parts[number].facts(entities)])
    tables = _related(tables, options)
    text = pa.concat_tables([TEXT.empty_table(), *lines, *(each.text(entities) for each in parts)])
    return gather(tables[0], text, tables[1] if dev else None, tables[2] if test else None, split)


def read_test_facts(paths: Inputs, entities: pa.Array, options: ReadOptions = DEFAULT_OPTIONS) -> pa.Table:
    """From tables or labelled sentences, by ids or by names: whichever are more among `entities`."""
    files, others = _by_kind(paths, options)
    sentences = _scored_sentences(files, options)
    tables = (_fact_tables(others, by_id, options) for by_id in (True, False))
    table = max(tables, key=lambda each: pc.is_in(entities, vocabulary(each["tail"])).true_count)
    return _related([pa.concat_tables([table, sentences.facts(entities)])], options)[0]
