import json

import numpy as np
import pytest
import torch

from benchmarks import cpu, gpu, suite
from benchmarks.bench import Bench, Distance, largest_relative
from benchmarks.plot import plot
from benchmarks.report import OURS, Outcome, Report
from benchmarks.timing import seconds_per_step


def taking(seconds, output=1.0):
    return lambda: (Outcome(seconds=seconds), np.array([output]))


def raising(error):
    def measure():
        raise error

    return measure


def sound_row(bench):
    bench.describe("a sound row", Distance("relative", largest_relative), 0.01)
    bench.enter(OURS, taking(1), 10)
    bench.enter("hungry", raising(torch.OutOfMemoryError()), 10)
    bench.enter("slow", taking(3), 10, target=2)
    bench.enter("close", taking(1.5), 10, target=2)


def faulty_row(bench):
    bench.describe("a faulty row", Distance("relative", largest_relative), 0.01)
    bench.enter(OURS, taking(1), 10)
    bench.enter("broken", raising(ValueError("no such kernel")), 10)
    bench.enter("wrong", taking(1, 1.5), 10)
    bench.enter("not a number", taking(1, np.nan), 10)


def dying_row(bench):
    bench.enter(OURS, taking(1), 10)
    print("last words", flush=True)
    raise SystemExit(9)


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(suite, "run_apart", lambda row, bench, _: suite.run_here(row, bench))
    monkeypatch.setattr("gc.collect", lambda: 0)
    return lambda *words: (
        suite.main({"faulty": faulty_row, "sound": sound_row}, "cpu", words),
        capsys.readouterr(),
    )


def test_ratios_are_set_against_targets_and_plotted(run, tmp_path):
    status, printed = run("--only", "so*", "--json")
    (row,) = json.loads(printed.out)["rows"]
    assert status == 0
    assert [each["ratio"] for each in row["results"]] == [None, None, pytest.approx(3), pytest.approx(1.5)]
    assert "2x met" in printed.err and "2x MISSED" in printed.err and "out of memory" in printed.err
    (tmp_path / "run.json").write_text(printed.out)
    plot([tmp_path / "run.json"], tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_crashes_and_disagreements_fail_the_run_without_ending_it(run):
    status, printed = run()
    assert status == 1
    for words in ("no such kernel", "wrong differs by 0.5", "not a number differs", "a sound row"):
        assert words in printed.out


def test_a_row_whose_process_dies_keeps_what_it_measured(tmp_path):
    report = suite.run_apart(dying_row, Bench(torch.device("cpu"), {}, tmp_path, report=Report("row")), 600)
    assert [each.rate for each in report.results] == [10]
    assert report.error.startswith("ended with status 9") and "last words" in report.error


@pytest.mark.parametrize("rows", [cpu.ROWS, gpu.ROWS])
def test_rows_are_chosen_in_the_order_given(rows):
    assert suite.chosen(rows, ["help", "finetune-*", "help"]) == ["help", "finetune-16", "finetune-64"]
    with pytest.raises(SystemExit, match="no row matches 'helps'"):
        suite.chosen(rows, ["helps"])


def test_a_stall_shows_in_the_mean_step_and_start_up_in_neither():
    assert seconds_per_step([(0, 0), (50, 10), (51, 20), (52, 30), (53, 40), (60, 50)]) == (0.1, 0.3, 3)
