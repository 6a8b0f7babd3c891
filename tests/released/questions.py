"""What is asked of the stored folders. It uses only commands and names that every release has."""

import io
import json
from contextlib import redirect_stdout

import relspace
from relspace.apps.cli import main

PRETRAIN = (
    "pretrain --data train.jsonl --model base --descriptions relations.csv --out run "
    "--steps 8 --batch-size 16 --lr 0.003 --dropout 0 --save-every 4 --precision fp32"
)
CLASSIFIERS = {
    "default": "",
    "prototypes": "--recipe prototypes --descriptions relations.csv",
    "linear": "--recipe peng --marking typed-marker",
    "mlp": "--recipe zhou-confidence",
    "multi-label": "--loss multi-label",
    "rbert": "--recipe rbert",
    "rbert-no-ent": "--recipe rbert-no-sep-no-ent",
    "pooler": "--head pooler",
    "rationale": "--recipe rationale",
    "cnn": "--recipe cnn --word-vectors vectors.txt",
}
# Names that keys for "the same name" can disagree on.
NAMES = ["St. Louis", "C++", "राम", "Straße", "New_York", "ＡＣＭＥ", "Zoë  O'Hara", "AT&T"]
PATH = "<-nsubj>##founded##<dobj>"
SENTENCE = "<e1>Ada</e1> married <e2>William</e2>."


def command(line, *more):
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*line.split(), *more, "--json"]) == 0, line
    return json.loads(printed.getvalue())


def of_model():
    model = relspace.load("model")
    return {
        "vectors": [model.encode([SENTENCE], hide_names=hide).tolist() for hide in (False, True)],
        "fewshot": command(
            "fewshot --model model --data dev.jsonl --episodes 20 --descriptions relations.csv"
        ),
    }


def of_classifier(name):
    model, explain = f"--model classifiers/{name} --data seen.jsonl", ["--explain"] * (name == "rationale")
    return {
        "predictions": command(f"predict {model}", *explain)[::3],
        "overlap": command(f"evaluate {model}")["overlap"],
        "unseen": command(f"evaluate {model} --filtered")["instances"],
    }


def of_index(folder):
    index = relspace.open_index(folder)
    filters = [{"entity": name.upper()} for name in NAMES] + [{"label": "BORN IN"}, {"type": "thing"}]
    return {
        "rows": len(index),
        "kind": index.summary()["kind"],
        "hits": [[hit["score"] for hit in index.search(query, 5)] for query in (SENTENCE, "founded by")],
        "filtered": [sorted(hit["id"] for hit in index.search(SENTENCE, 999, **each)) for each in filters],
    }


def of_paths():
    from relspace.data.reading import read_instances

    encoder = relspace.open_glore("path-encoder")
    return {
        "graph": command("glore show --graph path-graph --model path-encoder -k 5"),
        "embedding": encoder.embed([PATH]).tolist(),
        "counted": encoder.counted(list(read_instances("seen.jsonl"))).tolist(),
        "nearest": relspace.open_glore("path-index").nearest([PATH], k=3),
    }


def of_bags():
    overlap = command("glore rank --model bags --data seen.jsonl")["overlap"]
    return command("glore rank --model bags --data dev.jsonl -k 3") | {"overlap": overlap}


def of_completion():
    return {
        "suggested": command("glore suggest --model completion -k 3 --relation founded --head", NAMES[0]),
        "scores": command("glore suggest --model completion --test dev.jsonl"),
    }


QUESTIONS = {
    "model": of_model,
    **{f"{name} classifier": lambda name=name: of_classifier(name) for name in CLASSIFIERS},
    "exact index": lambda: of_index("index"),
    "compressed index": lambda: of_index("compressed-index"),
    "path graph, encoder and index": of_paths,
    "bags": of_bags,
    "completion": of_completion,
}
