"""Mistakes give one message and status 2 before torch, DeepSpeed or Ray is loaded, and destroy nothing."""

import shutil
import subprocess
import sys

import pytest

from relspace.apps.cli import main
from tests.pretrain.corpora import write_facts
from tests.pretrain.jobs import Process, launcher

WITHOUT_SLOW_IMPORTS = """
import sys
from relspace.apps.cli import main
status = main(sys.argv[1:])
assert not {"torch", "transformers", "deepspeed", "ray"} & set(sys.modules)
sys.exit(status)
"""


@pytest.fixture
def refused(sample, model, tmp_path):
    write_facts(
        tmp_path / "singles.jsonl", [("a", "b", "x"), ("c", "d", "y"), ("e", "f", "NA"), ("g", "h", "NA")]
    )
    (tmp_path / "empty.jsonl").touch()
    outside = '{"text": "a b", "h": {"pos": [0, 1]}, "t": {"pos": [2, 9]}, "relation": "x"}\n'
    (tmp_path / "outside.jsonl").write_text(sample.read_text() + outside)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "run.json").write_text('{"status": "COMPLETED"}')

    def run(command, words):
        before = sorted(tmp_path.rglob("*"))
        usual = [command, "--data", sample, "--model", model, "--out", "run"]
        result = subprocess.run(
            [sys.executable, "-c", WITHOUT_SLOW_IMPORTS, *usual, *words.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        assert sorted(tmp_path.rglob("*")) == before
        assert "Traceback" not in result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize("command", ["pretrain", "prepare"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--data absent.jsonl", "absent.jsonl does not exist"),
        ("--data empty.jsonl", "empty.jsonl is empty"),
        ("--data outside.jsonl", "outside.jsonl, line 321"),
        ("--data singles.jsonl", "no relation in the data has two"),
        ("--model ./absent", "unknown model"),
        ("--out notes", "already holds other files"),
        ("--out experiment", "already holds other files"),
    ],
)
def test_bad_input(refused, command, words, cause):
    (message,) = refused(command, words).splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--batch-size 15", "multiple of 2"),
        ("--recipe authors --batch-size 100", "multiple of 64"),
        ("--recipe authors --batch-size 64 --ranks 2", "too small for 2 ranks"),
        ("--recipe mtb --relation-power 0.5", "does not apply"),
        ("--recipe paper --descriptions empty.jsonl", "needs the cp or the phrases recipe"),
        ("--lr nan", "--lr must be"),
        ("--dev singles.jsonl", "--dev needs two relations"),
    ],
)
def test_unsupported_settings(refused, words, cause):
    assert cause in " ".join(refused("pretrain", words).replace("│", "").split())


@pytest.mark.parametrize("mistake", [["--data", "absent.jsonl"], ["--absent"]])
def test_two_ranks_give_one_message(words, mistake, tmp_path):
    with Process(*launcher(2), *words, "--out", tmp_path / "run", *mistake) as job:
        assert job.finish() == 2
    own_lines = [line for line in job.output.splitlines() if not line.startswith("[")]
    assert sum("absent" in line for line in own_lines) == 1


def test_a_run_is_continued_only_by_the_same_settings(unbroken, long_job, sample, tmp_path, capsys):
    def again(*changes):
        status = main(["pretrain", *map(str, [*long_job, "--out", unbroken, *changes])])
        return status, "".join(capsys.readouterr())

    moved, edited = shutil.copy(sample, tmp_path / "moved.jsonl"), tmp_path / "train.jsonl"
    edited.write_text(sample.read_text().replace("founded", "started"))

    status, message = again("--data", moved, "--zero-stage", 3)
    assert status == 0 and "already finished" in message
    status, message = again("--data", edited, "--seed", 7)
    assert status == 2 and "--data has other content" in message and "--seed was 42, not 7" in message
    assert (unbroken / "model" / "model.safetensors").exists()
