"""What the tests of search, the service and extraction share."""

import json
import os
import random
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from relspace.apps.cli import main
from relspace.data.instance import Entity, Instance
from relspace.model.folder.stored import load_model, save_model
from relspace.retrieval import layout
from relspace.retrieval.building import IndexWriter
from tests.tiny_models import WORDS

EXAMPLES = Path(__file__).parents[1] / "examples"


def missing(reason):
    """CI installs everything, so there a skip would hide a broken set-up."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def spread_model(source, folder, scale=12):
    """A random encoder gives nearly the same vector for every sentence, unless its matrices are larger."""
    model = load_model(source)
    weights = {
        name: each * scale if "layer." in name and each.ndim == 2 else each
        for name, each in model.weights.items()
    }
    save_model(replace(model, weights=weights), folder)
    return folder


def matching_model(source, folder):
    """Marked and described as the built-in encoder is."""
    model = load_model(source)
    vocabulary = replace(model.vocabulary, marking=model.vocabulary.marking.mirror())
    save_model(replace(model, vocabulary=vocabulary, matching={"bar": 0.5, "temperature": 0.05}), folder)
    return folder


def all_pairs(count):
    """Each directed pair of three names in each sentence, as raw text gives them."""
    draw, made = random.Random(0), []
    for number in range(count):
        text = " ".join(["a b c", *draw.choices(WORDS, k=8)])
        ends = [Entity(start, start + 1) for start in (0, 2, 4)]
        made += (Instance(text, *pair, id=str(number)) for pair in permutations(ends, 2))
    return made


def sentences(count, seed=0):
    """One in 50 has the label `rare`, and the rest one of three others."""
    draw, made = random.Random(seed), []
    for number in range(count):
        head, tail = f"h{draw.randrange(30)}", f"t{draw.randrange(30)}"
        text = " ".join([head, *draw.choices(WORDS, k=draw.randint(4, 8)), tail])
        ends = (
            Entity(0, len(head), f"Q{head}", "PER"),
            Entity(len(text) - len(tail), len(text), None, draw.choice("AB")),
        )
        made.append(
            Instance(text, *ends, ("rare" if number % 50 == 0 else draw.choice("xyz"),), f"{seed}-{number}")
        )
    return made


def build(folder, model, instances, budget=None, raw_text=False):
    with layout.sole_writer(folder):
        writer = IndexWriter(folder, budget=budget, raw_text=raw_text)
        writer.build(load_model(model), instances)
    return writer.changes


def answer_of(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def refusal_of(capsys, *words):
    assert main(list(map(str, words))) == 2
    return capsys.readouterr().err


def train_classifier(source, folder):
    """Class means on the sample, with a label for no relation."""
    encoder = spread_model(source, folder / "encoder")
    words = ["--model", encoder, "--train", EXAMPLES / "train.jsonl", "--out", folder / "classifier"]
    assert main(["finetune", *map(str, words), "--recipe", "prototypes"]) == 0
    return folder / "classifier"
