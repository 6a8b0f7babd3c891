"""Time and memory of `prepare`, and the time to the first step, on generated corpora.

python -m benchmarks.corpus [--sizes 1000000 10000000]
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tyro

from benchmarks.timing import run_module
from relspace.model.folder.stored import load_model, save_model
from relspace.runtime.run_log import read_metrics

WORDS, ENTITIES, RELATIONS, WORDS_PER_SENTENCE = 200_000, 1_000_000, 744, 22
SYLLABLES = [consonant + vowel for consonant in "bcdfghlmnprstv" for vowel in "aeiou"]


def zipf(random: np.random.Generator, count: int, shape: tuple[int, ...]) -> np.ndarray:
    return (count ** random.random(shape)).astype(np.int64) - 1


def generate(path: Path, size: int) -> None:
    """Made-up words, entities and relations, each drawn by Zipf's law."""
    random = np.random.default_rng(0)
    lengths = np.minimum(1 + np.arange(WORDS) // 400, random.integers(2, 4, WORDS))
    words = np.array(["".join(SYLLABLES[i] for i in random.integers(70, size=n)) for n in lengths], object)
    with path.open("w") as file:
        for start in range(0, size, 100_000):
            count = min(100_000, size - start)
            sentences = words[zipf(random, WORDS, (count, WORDS_PER_SENTENCE))].tolist()
            entities, relations = (
                zipf(random, ENTITIES, (count, 2)).tolist(),
                zipf(random, RELATIONS, (count,)),
            )
            for sentence, (head, tail), relation in zip(sentences, entities, relations.tolist(), strict=True):
                first, second = words[head % WORDS] + "a", words[tail % WORDS] + "o"
                before = " ".join([first, *sentence[:8], ""])
                file.write(
                    f'{{"text": "{before}{second} {" ".join(sentence[8:])}", '
                    f'"h": {{"pos": [0, {len(first)}], "id": "Q{head}"}}, '
                    f'"t": {{"pos": [{len(before)}, {len(before + second)}], "id": "Q{tail}"}}, '
                    f'"relation": "P{relation + 1}"}}\n'
                )


def main(
    sizes: tuple[int, ...] = (1_000_000, 10_000_000), model: str = "google/bert_uncased_L-2_H-128_A-2"
) -> None:
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            data, corpus, run, start = (
                Path(name) / each for each in ("data.jsonl", "corpus", "run", "start")
            )
            generate(data, size)
            save_model(load_model(model), start)
            use = run_module("relspace", "prepare", "--data", data, "--model", start, "--out", corpus)
            seconds, alone, together = use.seconds, use.own_memory / 2**20, use.total_memory / 2**20
            on_disk = sum(path.stat().st_size for path in corpus.iterdir()) / 2**20
            words = ["relspace", "pretrain", "--data", corpus, "--model", start, "--out", run, "--steps", 1]
            first_step = run_module(*words, watch=False, reached=partial(read_metrics, run)).seconds
        print(
            f"{size:,} sentences: prepare {seconds:.0f} s ({size / seconds:,.0f}/s), peak {alone:,.0f} MiB "
            f"({together:,.0f} with Ray), {on_disk:,.0f} MiB on disk; "
            f"first step after {first_step:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    tyro.cli(main)
