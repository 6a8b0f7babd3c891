import io
import json

import pytest

from relspace.errors import UserError
from relspace.runtime import resources
from relspace.runtime.atomic import atomic_file, atomic_folder, check_output_folder
from relspace.runtime.progress import Progress
from relspace.runtime.run_log import RunLog, read_metrics


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    for writing in (atomic_file(tmp_path / "file"), atomic_folder(tmp_path / "folder")):
        with pytest.raises(KeyboardInterrupt), writing as partial:
            (partial / "inner" if partial.is_dir() else partial).write_text("new")
            raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(UserError, match="other files"):
        check_output_folder(tmp_path, "run.json")
    with pytest.raises(OSError, match="not empty"), atomic_folder(tmp_path):
        pass
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_resumed_log_drops_later_and_cut_rows(tmp_path):
    rows = "".join(json.dumps({"step": step, "loss": 1.0}) + "\n" for step in (1, 2, 3))
    (tmp_path / "metrics.jsonl").write_text("\0\0\0\n" + rows + '{"step": 4, "lo')
    with RunLog(tmp_path, resumed_step=2) as log:
        log.write(3, loss=0.5)
    assert [(row["step"], row["loss"]) for row in read_metrics(tmp_path)] == [(1, 1), (2, 1), (3, 0.5)]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_loss_rate_and_time_left(is_terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    with Progress("step", 10, stream=stream) as progress:
        progress.advance(units=64, loss=1.25)
    assert all(part in stream.getvalue() for part in ("1/10", "loss 1.250", "sentences/s", "left"))
    assert ("\x1b" in stream.getvalue()) == is_terminal


def test_cpus_are_those_of_the_allocation(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(resources, "CGROUP_CPU_LIMIT", tmp_path / "cpu.max")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    assert resources.available_cpus() == 8
    (tmp_path / "cpu.max").write_text("350000 100000\n")
    assert resources.available_cpus() == 3


def test_an_output_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    check_output_folder(tmp_path / "new" / "deeper")
    with pytest.raises(UserError, match="not a writable folder"):
        check_output_folder(tmp_path / "file" / "run")
