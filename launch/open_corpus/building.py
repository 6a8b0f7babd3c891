"""The corpus folder: train/, held_out/, dev/, the wordings of each stage, and where they come from."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from launch.open_corpus import development
from launch.open_corpus.labels import Labels
from launch.open_corpus.originals import Originals
from launch.open_corpus.readers.docred import dev_pairs
from launch.open_corpus.rows import NO_RELATION, Row
from launch.open_corpus.selection import Leaks, capped, cleaned, merged
from launch.open_corpus.sources import SOURCES, WORDING_SOURCES
from launch.open_corpus.unrelated import co_arguments
from launch.open_corpus.wordings import WordingTable
from relspace.data.identity import letters_key
from relspace.data.instance import Instance
from relspace.data.json_lines import write_instances
from relspace.runtime.atomic import atomic_folder, check_output_folder

Stages = dict[str, dict[str, list[Instance]]]


def build(out: Path, data: Path | None = None) -> dict[str, Any]:
    """Write the corpus into the new or empty folder `out`, and return what its sources.json holds.

    `data` holds the original files. Without it they are fetched into a folder beside `out`, and kept."""
    check_output_folder(out)
    originals = Originals(data or Path(f"{out.resolve()}-originals"), fetch=data is None)
    labels = Labels(originals)
    wordings = WordingTable(labels, originals)
    stages = _stages(_rows(originals, labels, wordings), wordings)
    trained = _labels_of(stages["train"].values())
    every = sorted({*trained, *_labels_of(stages["held_out"].values())})
    pairs = dev_pairs(originals)
    terms = {name: (source.licence, source.credit) for name, source in SOURCES.items()} | WORDING_SOURCES
    sources = {
        name: {
            "rows": {stage: len(sets.get(name, ())) for stage, sets in stages.items()},
            "licence": licence,
            "credit": credit,
        }
        for name, (licence, credit) in terms.items()
    }
    stages["dev"] = {"pairs": pairs, "unseen": development.unseen(stages["train"]["fewrel"])}
    tables = {
        "wordings.json": {label: wordings.entry(label, first_stage=True) for label in trained},
        "wordings_all.json": {label: wordings.entry(label, first_stage=False) for label in every},
        "dev/relations.json": development.relations(pairs, labels, wordings, trained),
        "properties.json": labels.written_properties(),
        "sources.json": sources,
    }
    with atomic_folder(out) as folder:
        for stage, sets in stages.items():
            for name, instances in sets.items():
                if instances:
                    write_instances(folder / stage / f"{name}.jsonl.gz", instances)
        for name, table in tables.items():
            (folder / name).write_text(json.dumps(table, indent=1, ensure_ascii=False) + "\n", "utf-8")
    return sources


def _rows(originals: Originals, labels: Labels, wordings: WordingTable) -> dict[str, list[Row]]:
    sets = {}
    related = set()
    for name, source in SOURCES.items():
        read = list(source.read(originals))
        rows = list(cleaned(read, name, labels, wordings))
        # A label that is dropped as doubtful still tells against "no relation".
        related |= {frozenset(row.names) for row in read if row.label != NO_RELATION}
        if "docred" not in name:
            rows += cleaned(co_arguments(rows), "", labels, wordings)
        sets[name] = rows
    leaks = Leaks(originals)
    return {
        name: [
            row
            for row in rows
            if not (row.label == NO_RELATION and frozenset(row.names) in related) and row not in leaks
        ]
        for name, rows in sets.items()
    }


def _stages(sets: dict[str, list[Row]], wordings: WordingTable) -> Stages:
    everything = [row for rows in sets.values() for row in rows]
    for row in everything:
        wordings.learn(row)
    held_labels = set(filter(wordings.is_held_out, {row.label for row in everything}))

    def mention(row: Row) -> tuple[str, frozenset[str]]:
        return letters_key(row.text), frozenset(row.names)

    held = {mention(row) for row in everything if row.label in held_labels}
    stages: Stages = {"train": {}, "held_out": {}}
    for name, rows in sets.items():
        for stage, instances in stages.items():
            chosen = (row for row in rows if (mention(row) in held) == (stage == "held_out"))
            instances[name] = list(capped(merged(chosen), SOURCES[name].cap))
    return stages


def _labels_of(sets: Iterable[list[Instance]]) -> list[str]:
    return sorted(
        {label for instances in sets for each in instances for label in each.labels} - {NO_RELATION}
    )
