"""Has a released relspace write a tiny folder of each stored format, and records its answers.

PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/write_folders.py tests/released/0.1.0.tar.xz
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from questions import CLASSIFIERS, NAMES, PRETRAIN, QUESTIONS, command
from transformers import BertConfig, BertForMaskedLM

import relspace
from tests.tiny_models import bert_tokenizer

EXAMPLES = Path(relspace.__file__).parents[1] / "examples"


def write_base():
    tokenizer = bert_tokenizer()
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    # Large weights, or every sentence would get nearly the same vector.
    config = BertConfig(
        vocab_size=len(tokenizer), max_position_embeddings=128, initializer_range=0.5, **sizes
    )
    BertForMaskedLM(config).save_pretrained("base")
    tokenizer.save_pretrained("base")


def founding(head, tail, label="founded"):
    text = f"{head} founded {tail}."
    ends = {"pos": [0, len(head)]}, {"pos": [len(text) - 1 - len(tail), len(text) - 1]}
    return {"text": text, "h": ends[0], "t": ends[1], "relation": label}


def write_rows(name, rows, kind="ANY", parse=True):
    with Path(name).open("w") as file:
        for number, row in enumerate(rows):
            typed = {end: row[end] | {"type": "THING" if number % 50 == 0 else kind} for end in "ht"}
            print(json.dumps(row | typed | {"id": f"{name[0]}{number}"}), file=file)
    if parse:  # so that the test needs no spaCy
        command(f"glore parse --data {name} --out parsed.jsonl")
        Path("parsed.jsonl").replace(name)


def write_data():
    train, dev = (
        list(map(json.loads, (EXAMPLES / name).read_text().splitlines()))
        for name in ("train.jsonl", "dev.jsonl")
    )
    odd = [founding(head, tail) for head, tail in zip(NAMES[::2], NAMES[1::2], strict=True)]
    unrelated = [founding(f"Nobody{number}", f"Nothing{number}", "NA") for number in range(8)]
    write_rows("train.jsonl", train[:160] + odd + unrelated)
    write_rows("dev.jsonl", dev[:40])
    respelt = [
        founding(head.upper(), tail.lower()) for head, tail in zip(NAMES[::2], NAMES[1::2], strict=True)
    ]
    alike = [founding("St Louis", "C#"), founding("रोम", "Strasse"), founding("New York", "ACME")]
    write_rows("seen.jsonl", train[:3] + dev[:3] + dev[-6:] + odd + respelt + alike)
    many = [row | {"text": f"{row['text']} {number}"} for number in range(3) for row in train + dev[:20]]
    write_rows("many.jsonl", many + odd, parse=False)
    shutil.copy(EXAMPLES / "relations.csv", ".")
    Path("vectors.txt").write_text("the 0.1 0.2\nof 0.3 -0.1\nin -0.2 0.2\n")


def write_run():
    """As if killed after its last step, with its checkpoint of step 4."""
    subprocess.run([sys.executable, "-m", "relspace", *PRETRAIN.split()], check=True)
    Path("run/model").rename("model")
    shutil.copy("run/metrics.jsonl", "unbroken.jsonl")


def write_folders():
    write_base()
    write_data()
    write_run()
    command("prepare --data train.jsonl --model base --out corpus")
    parts = "--train train.jsonl --dev dev.jsonl"
    for name, flags in CLASSIFIERS.items():
        model = "" if name == "cnn" else "--model model"
        training = "" if name == "prototypes" else "--epochs 3 --lr 0.01"
        command(f"finetune {model} {parts} --out classifiers/{name} {flags} {training}")
    command("index --model classifiers/default --data train.jsonl --out index")
    command("index --model model --data many.jsonl --memory 60k --out compressed-index")
    command("glore count --data train.jsonl --out path-graph")
    command("glore train --graph path-graph --out path-encoder --layers 1 --width 8 --dimension 8 --epochs 5")
    command("glore embed --model path-encoder --graph path-graph --index path-index")
    command("glore count --data train.jsonl --exclude dev.jsonl --out clean-graph")
    command(
        "glore train --graph clean-graph --out clean --architecture gru --width 8 --dimension 8 --epochs 5"
    )
    command(f"glore bags {parts} --paths clean --word-vectors vectors.txt --epochs 2 --out bags")
    command("glore complete --data train.jsonl --paths free --dimension 8 --epochs 3 --out completion")
    for name in ("clean", "clean-graph"):
        shutil.rmtree(name)
    Path("many.jsonl").unlink()
    answers = {name: ask() for name, ask in QUESTIONS.items()}
    Path("answers.json").write_text(json.dumps(answers, indent=1))


def anonymous(entry):
    """Logs name the machine, and plots are large."""
    if {"logs", "tensorboard", "loss.png"}.isdisjoint(Path(entry.name).parts):
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
    return None


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_folders()
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=anonymous)
