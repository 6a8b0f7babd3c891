"""What the default precision changes from fp32: the vectors, a classifier's score and search's P@10.

python -m benchmarks.inference.quality [--model M] [--sentences N]

Each classifier is the class means of its set's 1% split, and is scored on development rows.
"""

import numpy as np
import torch
import tyro

import relspace
from benchmarks.data import DATA
from relspace.data.reading import read_instances
from relspace.metrics.episodes import neighbour_precision
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.model.vectors import unit

SETS = {"Wiki80": "wiki80/dev.txt.gz", "SemEval": "semeval/dev.txt", "ChemProt": "chemprot/dev.txt"}


def main(model: str = DEFAULT_ENCODER, sentences: int = 10_000) -> None:
    for name, file in SETS.items():
        every = list(read_instances(DATA / file))
        rows = [every[row] for row in np.random.default_rng(0).permutation(len(every))[:sentences]]
        gold, train = [row.labels[0] for row in rows], (DATA / file).with_name("train_0.01.txt")
        quick = relspace.train_classifier(train, model=model, head="class-means", epochs=0)
        vectors, answers = [], []
        for each in (relspace.load(quick, precision="fp32"), quick):
            vectors.append(each.encode(rows))
            logits = each.network.head(torch.from_numpy(vectors[-1]).to(each.device)).cpu()
            answers.append([answer.relation for answer in each.decision.predict(logits)])
            scores = {
                kind: relspace.score(gold, answers[-1], metric=kind).score
                for kind in ("accuracy", "macro-f1")
            }
            scores["P@10"] = 100 * neighbour_precision(vectors[-1], gold)
            print(
                f"{name}, {len(rows):,} rows, {each.precision}:", *(f"{x} {y:.2f}" for x, y in scores.items())
            )
        cosines, same = (
            (unit(vectors[0]) * unit(vectors[1])).sum(1),
            np.mean(np.equal(*np.array(answers, object))),
        )
        print(f"  cosine {cosines.mean():.4f}, least {cosines.min():.4f}; same answer {same:.1%}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
