import io
import json

import pytest

from relspace.errors import UserError
from relspace.runtime import resources
from relspace.runtime.atomic import PARTIAL, atomic_file, atomic_folder, check_output_folder, remove_folder
from relspace.runtime.locks import claim_folder, locked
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


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_what_appears_at_the_output_meanwhile_stays_and_so_does_the_result(tmp_path, atomic):
    def content(path):
        return path / "inner" if atomic is atomic_folder else path

    with pytest.raises(FileExistsError, match="new-") as caught, atomic(out := tmp_path / "out") as partial:
        content(partial).write_text("ours")
        content(out).parent.mkdir(exist_ok=True)
        content(out).write_text("mine")
    assert content(out).read_text() == "mine"
    assert content(tmp_path / str(caught.value).split()[-1]).read_text() == "ours"


def test_only_our_own_partial_writes_are_cleared(tmp_path):
    mine = [tmp_path / name for name in (".partial-20270102-notes", "lock")]
    for path in [*mine, tmp_path / f"{PARTIAL}0123abcd-notes"]:
        path.touch()
    with locked(tmp_path, "lock"):
        assert sorted(tmp_path.iterdir()) == mine


def test_a_folder_is_removed_without_the_files_that_a_user_added(tmp_path):
    for name in ("plain/ours", "added/ours", "added/notes"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for name in ("plain", "added"):
        remove_folder(tmp_path / name, ["ours"])
    assert [path.name for path in tmp_path.glob("*/*")] == ["notes"] and not (tmp_path / "added").exists()


def test_a_claim_knows_its_own_entries_from_one_job_to_the_next(tmp_path):
    with claim_folder(tmp_path / "out", "lock"):
        pass
    assert not (tmp_path / "out").exists()
    with claim_folder(tmp_path, "lock") as claim:
        claim.reserve("ours")
        for name in ("ours", "mine"):
            (tmp_path / name).touch()
    with claim_folder(tmp_path, "lock") as claim:
        claim.reserve("ours")
        with pytest.raises(UserError, match="did not write"):
            claim.reserve("mine")
    (tmp_path / "lock").write_text("another program's")
    with pytest.raises(UserError, match="other files"), claim_folder(tmp_path, "lock"):
        pass


def test_a_resumed_log_drops_later_and_cut_rows(tmp_path):
    rows = "".join(json.dumps({"step": step, "loss": 1.0}) + "\n" for step in (1, 2, 3))
    (tmp_path / "metrics.jsonl").write_text("\0\0\0\n" + rows + '{"step": 4, "lo')
    with RunLog(tmp_path, resumed_step=2) as log:
        log.write(3, loss=0.5)
    assert [(row["step"], row["loss"]) for row in read_metrics(tmp_path)] == [(1, 1), (2, 1), (3, 0.5)]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_loss_rate_and_time_left(is_terminal, monkeypatch):
    monkeypatch.setattr("relspace.runtime.progress.SECONDS_BEFORE_BAR", 0)
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    with Progress("step", 10, stream=stream) as progress:
        progress.advance(units=64, loss=1.25)
    assert all(part in stream.getvalue() for part in ("1/10", "loss 1.250", "sentences/s", "left"))
    assert ("\r" in stream.getvalue()) == is_terminal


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
