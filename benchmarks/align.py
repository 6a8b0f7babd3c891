"""Quality of `relspace align` on public data, and its speed and memory on generated data.

python -m benchmarks.align [quality | speed] [--names N] [--sentences N]
"""

import argparse
import gzip
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.data import DATA
from benchmarks.timing import run_module
from relspace.data.documents import Document
from relspace.data.facts import read_knowledge_base
from relspace.data.names import NameMatcher
from relspace.data.reading import read_instances
from relspace.data.sentences import split_sentences
from relspace.pretrain.align.batch import Sampling, align_batch
from relspace.pretrain.align.index import FactIndex

RECALL_TARGET = 90
RATE_TARGET = 20_000
PLAIN_SENTENCE_END = re.compile(r"[.!?]\s+[A-Z]|\n")
SENTENCES_IN_DOCUMENT, WORDS_IN_SENTENCE = 10, 16

Triple = tuple[str, str, str, str]


def reference_triples(records: list[dict[str, Any]]) -> tuple[set[Triple], set[Triple]]:
    """All triples between two Wikidata items, and those whose two mentions stand in one sentence.

    REBEL marks no sentences. One sentence by our rules or by plain punctuation counts, so that a wrong cut
    does not excuse a miss. A triple whose offsets are wrong cannot be placed, and counts only among all.
    """
    every, same_sentence = set(), set()
    for record in records:
        text = record["text"]
        sentences = split_sentences(text)
        for fact in record["triples"]:
            ends = fact["subject"], fact["object"]
            if not all(re.fullmatch(r"Q\d+", end["uri"]) for end in ends):
                continue
            every.add(triple := (record["docid"], ends[0]["uri"], fact["predicate"]["uri"], ends[1]["uri"]))
            first, second = sorted(end["boundaries"] for end in ends)
            placed = all(text[slice(*end["boundaries"])] == end["surfaceform"] for end in ends)
            together = any(start <= first[0] and second[1] <= end for start, end in sentences)
            if placed and (together or not PLAIN_SENTENCE_END.search(text, first[1], second[0] + 1)):
                same_sentence.add(triple)
    return every, same_sentence


def alignment_quality() -> None:
    folder = DATA / "distant_rebel"
    index = FactIndex(read_knowledge_base(folder / "triples.tsv", folder / "entities.tsv"))
    with gzip.open(DATA / "rebel" / "sample.jsonl.gz") as file:
        records = [json.loads(line) for line in file]
    for title, part in {"development": records[::2], "held out": records[1::2], "whole": records}.items():
        aligned = align_batch(
            index, [Document(record["docid"], record["text"]) for record in part], Sampling()
        )
        found = {
            (str(instance.id).partition(":")[0], instance.head.id, label, instance.tail.id)
            for instance in aligned.instances
            for label in instance.labels
        }
        every, same = reference_triples(part)
        print(
            f"REBEL, {title}: precision {len(found & every) / len(found):.1%} of {len(found):,}; "
            f"recall {len(found & same) / len(same):.1%} of {len(same):,} in one sentence "
            f"(target {RECALL_TARGET}%), {len(found & every) / len(every):.1%} of all {len(every):,}"
        )


def sentence_quality() -> None:
    with gzip.open(DATA / "ud_english_pud" / "en_pud-ud-test.conllu.gz", "rt", encoding="utf-8") as file:
        sentences = [line.removeprefix("# text = ").strip() for line in file if line.startswith("# text = ")]
    true = {end - 1 for end in accumulate(len(sentence) + 1 for sentence in sentences)}
    found = {end for _, end in split_sentences(" ".join(sentences))}
    right = len(true & found)
    print(f"English PUD, sentence ends: precision {right / len(found):.1%}, recall {right / len(true):.1%}")


def name_quality(title: str, path: Path) -> None:
    """Each sentence is searched for its own two names, so a miss is a boundary rule's."""
    hits = Counter[bool]()
    for instance in list(read_instances(path))[1::2]:
        entities = instance.head, instance.tail
        mentions = NameMatcher(map(instance.name, entities)).find(instance.text)
        spans = set(zip(mentions.starts.tolist(), mentions.ends.tolist(), strict=True))
        hits.update((entity.start, entity.end) in spans for entity in entities)
    print(f"{title}, every second row: {hits[True] / hits.total():.1%} of {hits.total():,} mentions found")


def joined(*parts: Any, separator: str = " ") -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator, null_handling="skip")


def write_tsv(path: Path, *columns: pa.Array) -> None:
    options = pa.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pa.csv.write_csv(pa.table(list(columns), names=list("abc")[: len(columns)]), path, options)


def generate(folder: Path, name_count: int, sentence_count: int) -> None:
    """Names of two or three invented words, a fact for each, and sentences of about 25 words.

    A sentence has four names, and in every second sentence two of them make a fact.
    """
    random = np.random.default_rng(0)
    syllables = pa.array([first + second for first in "bdfgklmnprstvz" for second in "aeiou"])

    def pick(values: pa.Array, count: int, skew: int = 1, missing: float = 0) -> pa.Array:
        chosen = (random.random(count) ** skew * len(values)).astype(int)
        return values.take(pa.array(chosen, mask=random.random(count) < missing))

    def invent(count: int, *missing: float) -> pa.Array:
        return joined(*(pick(syllables, count, 1, share) for share in missing), separator="")

    proper, common = pc.utf8_capitalize(invent(300_000, 0, 0, 0, 0.5)), invent(50_000, 0, 0.3, 0.6)
    names = joined(*(pick(proper, name_count, 2, share) for share in (0, 0, 0.6)))
    ids = joined("Q", pa.array(np.arange(name_count)).cast(pa.string()), separator="")
    tails = (random.random(name_count) ** 3 * name_count).astype(int)
    write_tsv(folder / "names.tsv", ids, names)
    relations = pick(pa.array([f"P{number}" for number in range(500)]), name_count, 3)
    write_tsv(folder / "facts.tsv", ids, relations, ids.take(tails))

    def documents(count: int) -> Iterator[str]:
        entities = random.integers(name_count, size=(4, count))
        entities[1, ::2] = tails[entities[0, ::2]]
        parts = [pick(common, count, 6) for _ in range(WORDS_IN_SENTENCE)]
        for place, row in zip((0, 6, 11, 17), entities, strict=True):
            parts.insert(place, names.take(row))
        sentences = joined(*parts).to_pylist()
        for start in range(0, count, SENTENCES_IN_DOCUMENT):
            yield ". ".join(sentences[start : start + SENTENCES_IN_DOCUMENT]) + "."

    with (folder / "documents.jsonl").open("wb") as file:
        for done in range(0, sentence_count, 100_000):
            texts = documents(min(100_000, sentence_count - done))
            file.writelines(orjson.dumps({"text": text}) + b"\n" for text in texts)


def speed(name_count: int, sentence_count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch), name_count, sentence_count)
        files = {"text": "documents.jsonl", "facts": "facts.tsv", "names": "names.tsv", "out": "out.jsonl"}
        use = run_module(
            "relspace", "align", "--json", *(f"--{flag}={scratch}/{name}" for flag, name in files.items())
        )
    report, working = json.loads(use.output), use.cpu_seconds - use.cpu_seconds_alone
    print(
        f"generated: {name_count:,} names and facts, {report['sentences']:,} sentences, "
        f"{report['instances']:,} instances, {use.seconds:.0f} s on the clock\n"
        f"  checking and indexing: {use.cpu_seconds_alone:.0f} CPU s\n"
        f"  aligning: {working:.0f} CPU s, "
        f"{report['sentences'] / working:,.0f} sentences per CPU s (target {RATE_TARGET:,})\n"
        f"  whole command: {report['sentences'] / use.cpu_seconds:,.0f} sentences per CPU s, "
        f"peak {use.total_memory / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["quality", "speed"], help="by default, both")
    parser.add_argument("--names", type=int, default=1_000_000)
    parser.add_argument("--sentences", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.part != "speed":
        alignment_quality()
        sentence_quality()
        name_quality("KLUE-RE (Korean)", DATA / "klue_re" / "dev.csv.gz")
        name_quality("FinRE (Chinese)", DATA / "finre" / "valid.txt")
    if arguments.part != "quality":
        speed(arguments.names, arguments.sentences)


if __name__ == "__main__":
    main()
