"""From the public originals to the files of relspace-en. The same call again goes on where it stopped.

    python -m launch.builtin_encoder --out runs/builtin

OUT/one and OUT/two each get `shipped`, the stage's files as the package holds them, and `model`, the model
that those files give. To ship the second stage, copy OUT/two/shipped into relspace/model/builtin.
"""

import json
import logging
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro

import relspace
from relspace.data.inputs import Data
from relspace.data.reading import read_instances
from relspace.errors import JobError, UserError
from relspace.model.builtin.packaging import pack, unpack
from relspace.model.folder.stored import load_model, save_model
from relspace.runtime.atomic import atomic_folder

BASE = "google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594"
SETTINGS: dict[str, Any] = {
    "recipe": "phrases",
    "blank_probability": 0.3,
    "mask_probability": 0.0,
    "dropout": 0.0,
    "relation_power": 0.6,
    "max_length": 64,
}
SECOND_STAGE_STEPS, SECOND_STAGE_RATE = 0.3, 0.5


def main(
    out: Path,
    data: Path | None = None,
    base: str = BASE,
    steps: int = 450,
    batch_size: int = 96,
    lr: float = 1e-4,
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
    first = {"steps": steps, "batch_size": batch_size, "lr": lr, "seed": 1}
    trained = train(corpus / "train", corpus / "wordings.json", base, out / "one", first)
    package(trained, corpus / "wordings.json", base, out / "one")
    second_stage(corpus, trained, base, out / "two", first)


def second_stage(corpus: Path, start: str, base: str, folder: Path, first: dict[str, Any]) -> None:
    """The held-out rows, among only twice as many others as the stage draws, so that it meets them."""
    steps, known = max(1, int(first["steps"] * SECOND_STAGE_STEPS)), list(read_instances(corpus / "train"))
    known.sort(key=lambda each: zlib.crc32(each.text.encode()))  # a shuffle that keeps a sentence whole
    rows = known[: 2 * steps * first["batch_size"]]
    rows += read_instances(corpus / "held_out")
    options = first | {"steps": steps, "lr": first["lr"] * SECOND_STAGE_RATE, "seed": 2}
    wordings = corpus / "wordings_all.json"
    package(train(rows, wordings, start, folder, options), wordings, base, folder)


def train(data: Data, wordings: Path, start: str, folder: Path, options: dict[str, Any]) -> str:
    run = relspace.pretrain_encoder(data, folder / "run", start, descriptions=wordings, **SETTINGS | options)
    return run.model


def package(trained: str, wordings: Path, base: str, folder: Path) -> None:
    if not (folder / "shipped").exists():
        model = load_model(trained)
        with atomic_folder(folder / "shipped") as shipped:
            pack(replace(model, history=[*model.history, credits(wordings)]), base, shipped)
    if not (folder / "model").exists():
        save_model(unpack(folder / "shipped"), folder / "model")


def credits(wordings: Path) -> dict[str, Any]:
    """For the card, and for `fewshot` to tell the relations that are not new to the model."""
    sources, trained, properties = (
        json.loads(path.read_bytes())
        for path in (wordings.with_name("sources.json"), wordings, wordings.with_name("properties.json"))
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
