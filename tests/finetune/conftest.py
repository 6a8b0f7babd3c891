import json
from dataclasses import replace

import pytest

from relspace.apps.cli import main
from relspace.data.json_lines import write_instances
from relspace.model.folder.stored import load_model, save_model
from tests.finetune.sentences import cued

LOUD = ("value.weight", "attention.output.dense.weight", "word_embeddings.weight")


@pytest.fixture(scope="session")
def stored(tiny_bert):
    """With attention that carries more than a random model's does, so that it learns in a few steps."""
    model = load_model(tiny_bert)
    loud = {name: 8 * tensor for name, tensor in model.weights.items() if name.endswith(LOUD)}
    return replace(model, weights=model.weights | loud)


@pytest.fixture(scope="session")
def files(tmp_path_factory, stored):
    """`encoder`, `train.jsonl`, `dev.jsonl` and the `classifier` made from them."""
    folder = tmp_path_factory.mktemp("finetune")
    save_model(stored, folder / "encoder")
    write_instances(folder / "train.jsonl", cued(64))
    write_instances(folder / "dev.jsonl", cued(24, seed=1))
    flags = {"model": "encoder", "train": "train.jsonl", "dev": "dev.jsonl", "out": "classifier"}
    assert (
        main(["finetune", *(f"--{flag}={folder / name}" for flag, name in flags.items()), "--lr=3e-3"]) == 0
    )
    return folder


@pytest.fixture
def cli(capsys, files, tmp_path, monkeypatch):
    """Runs a command line in a new folder, where @ stands for `files`."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capsys.readouterr()
        assert main(line.replace("@", f"{files}/").split()) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return run
