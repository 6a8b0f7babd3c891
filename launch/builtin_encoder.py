"""From the public originals to the files of relspace-en. The same call again goes on where it stopped.

    python -m launch.builtin_encoder --out runs/builtin

OUT/one and OUT/two each get `shipped`, the stage's files as the package holds them, and `model`, the model
that those files give. To ship the second stage, copy OUT/two/shipped into relspace/model/builtin.
"""

import json
import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro

import relspace
from relspace.errors import JobError, UserError
from relspace.model.builtin.packaging import pack, unpack
from relspace.model.folder.stored import load_model, save_model
from relspace.runtime.atomic import atomic_folder

BASE = "intfloat/e5-base-v2@f52bf8ec8c7124536f0efb74aca902b2995e5bcd"
SETTINGS: dict[str, Any] = {
    "recipe": "phrases",
    "blank_probability": 0.4,
    "mask_probability": 0.0,
    "relation_power": 0.6,
    "max_length": 80,
}
SECOND_STAGE_STEPS, SECOND_STAGE_RATE = 0.3, 0.5


def main(
    out: Path,
    data: Path | None = None,
    base: str = BASE,
    steps: int = 1200,
    batch_size: int = 512,
    lr: float = 8e-5,
) -> None:
    """Build the corpus of relspace-en, train both stages, and pack them.

    Args:
        out: The folder for the corpus and both stages.
        data: A folder that holds the original files. Without it they are fetched.
        base: The encoder to start from, as `hub/name@revision`.
        steps: Of the first stage, which has none of val_wiki's relations. The second is shorter.
        batch_size: Sentences a step.
        lr: The first stage's peak learning rate.
    """
    if not (corpus := out / "corpus").exists():
        from launch.open_corpus import build  # training alone needs none of its libraries

        build(corpus, data)
    first = stage(out / "one", corpus, ["train"], base, base, steps, batch_size, lr)
    steps, lr = max(1, int(steps * SECOND_STAGE_STEPS)), lr * SECOND_STAGE_RATE
    stage(out / "two", corpus, ["train", "held_out"], first, base, steps, batch_size, lr)


def stage(
    folder: Path, corpus: Path, parts: list[str], start: str, base: str, steps: int, size: int, lr: float
) -> str:
    """Returns the trained model's folder, as it is before packing."""
    wordings = corpus / ("wordings_all.json" if "held_out" in parts else "wordings.json")
    data = [corpus / part for part in parts]
    options = SETTINGS | {"steps": steps, "batch_size": size, "lr": lr, "seed": len(parts)}
    run = relspace.pretrain_encoder(data, folder / "run", start, descriptions=wordings, **options)
    if not (folder / "shipped").exists():
        model = load_model(run.model)
        with atomic_folder(folder / "shipped") as shipped:
            pack(replace(model, history=[*model.history, credits(corpus, wordings)]), base, shipped)
    if not (folder / "model").exists():
        save_model(unpack(folder / "shipped"), folder / "model")
    return run.model


def credits(corpus: Path, wordings: Path) -> dict[str, Any]:
    """For the card, and for `fewshot` to tell the relations that are not new to the model."""
    sources, trained, properties = (
        json.loads(path.read_bytes())
        for path in (corpus / "sources.json", wordings, corpus / "properties.json")
    )
    return {
        "stage": "the data, and its terms",
        "sets": {name: f"{each['credit']} ({each['licence']})" for name, each in sources.items()},
        "trained_labels": sorted({x for pair in properties.items() if pair[1] in trained for x in pair}),
    }


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("relspace").setLevel(logging.INFO)
    try:
        tyro.cli(main)
    except (UserError, JobError) as error:
        print(f"builtin_encoder: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
