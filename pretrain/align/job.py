"""Distant supervision of a corpus: one task reads, many align, and this process drops repeats and writes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import IO, Any

import numpy as np
import orjson

from relspace.data.documents import Document, DocumentFile, document_files, read_documents
from relspace.data.facts import read_knowledge_base
from relspace.data.inputs import Data
from relspace.data.json_lines import to_record
from relspace.data.key_table import Indices, Keys
from relspace.errors import UserError, flag
from relspace.pretrain.align.batch import Sampling, align_batch, batches
from relspace.pretrain.align.index import FactIndex
from relspace.pretrain.align.repeats import SeenKeys
from relspace.runtime.parallel import ordered_map
from relspace.runtime.progress import Progress

COUNTS = ("sentences", "sentences_too_large", "mentions", "pairs_ambiguous", "repeats", "instances")

Report = dict[str, Any]


@dataclass
class AlignedBlock:
    """Aligned documents, as JSON lines with each line's key and pair."""

    lines: list[bytes]
    keys: Keys
    pairs: Indices
    counts: Counter[str]


def align_block(index: FactIndex, sampling: Sampling, documents: Sequence[Document]) -> AlignedBlock:
    aligned = align_batch(index, documents, sampling)
    lines = [orjson.dumps(to_record(instance)) + b"\n" for instance in aligned.instances]
    aligned.counts.update(documents=sum(document.offset == 0 for document in documents))
    return AlignedBlock(lines, aligned.keys, aligned.pairs, aligned.counts)


def _read(files: list[DocumentFile], text_field: str | None) -> Iterator[list[Document]]:
    return batches(read_documents(files, text_field))


def write_blocks(
    index: FactIndex, blocks: Iterable[AlignedBlock], file: IO[bytes], progress: Progress
) -> Report:
    seen, counts = SeenKeys(), Counter(dict.fromkeys(("documents", *COUNTS), 0))
    instances_of_pair = np.zeros(len(index.labels), np.int64)
    for block in blocks:
        fresh = seen.add(block.keys)
        file.write(b"".join(compress(block.lines, fresh.tolist())))
        np.add.at(instances_of_pair, block.pairs[fresh & (block.pairs >= 0)], 1)
        counts.update(block.counts, instances=int(fresh.sum()), repeats=int((~fresh).sum()))
        progress.advance(block.counts["documents"], units=block.counts["sentences"])
    relations = index.coverage(instances_of_pair)
    return {
        **counts,
        "instances_without_relation": counts["instances"] - int(instances_of_pair.sum()),
        **index.counts,
        "facts_found": sum(relation["facts_found"] for relation in relations.values()),
        "relations": relations,
    }


def _count_documents(files: list[DocumentFile], text_field: str | None) -> int:
    """Reads everything once, so that a fault on the last line shows before the work begins."""
    count, has_text = 0, False
    with Progress("checking documents", rate_unit="documents") as progress:
        for batch in _read(files, text_field):
            found = sum(document.offset == 0 for document in batch)
            progress.advance(found)
            count += found
            has_text = has_text or any(document.text.strip() for document in batch)
    if not has_text:
        raise UserError(f"{(len(files) == 1 and files[0].path) or flag('text')} holds no text")
    return count


def _nothing_found(report: Report) -> UserError:
    if report["sentences_too_large"]:
        cause = f"{report['sentences_too_large']:,} sentences were past the size limit"
    elif report["pairs_ambiguous"]:
        cause = f"{report['pairs_ambiguous']:,} pairs of names fitted several facts that disagree"
    else:
        advice = f"give ids their {flag('names')}, or try {flag('ignore_case', True)}"
        cause = f"check the order of the facts' columns, {advice}"
    return UserError(
        f"no sentence names both entities of a fact ({report['sentences']:,} sentences, "
        f"{report['mentions']:,} names found), so nothing was written; {cause}"
    )


def write_aligned(
    text: Data,
    facts: Data,
    names: Data | None,
    file: IO[bytes],
    sampling: Sampling,
    text_field: str | None = None,
    ignore_case: bool = False,
    encoding: str | None = None,
    ray_address: str | None = None,
) -> Report:
    """Write the instances as JSON lines, and return the counts."""
    files = document_files(text, encoding)
    documents = _count_documents(files, text_field)
    with Progress("reading facts", rate_unit="rows") as progress:
        knowledge = read_knowledge_base(facts, names, progress.advance, encoding=encoding)
        index = FactIndex(knowledge, ignore_case=ignore_case)
        del knowledge
    if not index.counts["facts"]:
        raise UserError(f"{flag('facts')} holds no fact between two different entities")
    work, read = partial(align_block, index, sampling), partial(_read, files, text_field)
    size = sum(each.path.stat().st_size for each in files if each.path)
    blocks = ordered_map(work, read, size=size, ray_address=ray_address)
    with closing(blocks), Progress("aligning", documents) as progress:
        report = write_blocks(index, blocks, file, progress)
    if not report["facts_found"]:
        raise _nothing_found(report)
    return report
