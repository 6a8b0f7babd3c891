"""python -m benchmarks.extraction --out runs/extraction [--parts redocred examples] [--split dev]"""

import json
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import tyro

from benchmarks.extraction import direction, entailment, merging, raw_text, scoring, tasks
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.model.relation_model import RelationModel

Part = Literal["redocred", "examples", "raw", "entailment", "direction", "facts"]
EXAMPLES, DRAWS = 5, 3
CROSSRE_ONE_IN = 5


def by_phrase(model: RelationModel, split: tasks.Split, one_in: int) -> dict[str, object]:
    task = tasks.redocred(split).thinned(one_in)
    triples, true = scoring.found(model, task), scoring.gold(task)
    by_relation = {
        phrase: scoring.figures((x for x in triples if x[3] == label), {x for x in true if x[3] == label})[
            "F1"
        ]
        for label, phrase in tasks.REDOCRED.items()
    }
    return scoring.figures(triples, true) | {
        "scores": scoring.calibration(triples, true),
        "by relation": by_relation,
        "pairs": len(task.rows),
        "true": len(true),
    }


def with_examples(model: RelationModel, split: tasks.Split, one_in: int) -> dict[str, object]:
    report = {}
    for name, task in (
        ("SemEval", tasks.semeval(split)),
        ("CrossRE", tasks.crossre(split).thinned(CROSSRE_ONE_IN * one_in)),
    ):
        true, scores = scoring.gold(task), []
        for examples in ([], *(task.examples(EXAMPLES, seed) for seed in range(DRAWS))):
            triples = scoring.found(model, task, examples)
            scores.append(
                scoring.macro_f1(triples, true) if name == "SemEval" else scoring.figures(triples, true)["F1"]
            )
        report[name] = {
            "described": scores[0],
            "with examples": round(np.mean(scores[1:]), 1),
            "draws": scores[1:],
        }
    return report


def main(
    out: Path,
    model: str = DEFAULT_ENCODER,
    parts: tuple[Part, ...] = get_args(Part),
    split: tasks.Split = "test",
    one_in: int = 1,
    triples: int = 10_000_000,
    epochs: int | None = None,
) -> None:
    """Prints a JSON line a part.

    Args:
        out: A folder for the peer's scores, and for triples that still need a judgement.
        split: Settings were chosen on dev. The parts direction and facts have no splits.
        one_in: Score every Nth sentence of Re-DocRED, and every 5Nth of CrossRE.
        triples: How many `facts` merges.
        epochs: Of fine-tuning in `direction`, if not the default.
    """
    out.mkdir(parents=True, exist_ok=True)
    jobs = {
        "redocred": lambda: by_phrase(RelationModel.load(model), split, one_in),
        "examples": lambda: with_examples(scoring.RememberingModel.load(model), split, one_in),
        "raw": lambda: raw_text.judge(model, split, out / "unjudged.tsv"),
        "entailment": lambda: entailment.compare(
            RelationModel.load(model, "cpu"), tasks.redocred(split), out / f"entailment-{split}.json"
        ),
        "direction": lambda: direction.compare(model, epochs),
        "facts": lambda: merging.measure(triples, out),
    }
    for part in parts:
        print(json.dumps({part: jobs[part]()}), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
