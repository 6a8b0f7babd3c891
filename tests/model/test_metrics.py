import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from relspace.apps.cli import main
from relspace.metrics.classification import Metric, confusions, interval

PAIRS = st.lists(
    st.tuples(st.sampled_from(["NA", "a", "b"]), st.sampled_from(["NA", "a", "b", "c"])), min_size=1
)


def rows(labels):
    return [(label,) for label in labels]


def test_the_semeval_score_has_its_worked_value():
    c12, c21, m12, m21 = (f"{name}({order})" for name in "CM" for order in ("e1,e2", "e2,e1"))
    gold = rows([c12, c21, c12, m12, "Other", "Other"])
    metric = Metric.for_labels(gold)
    assert metric.name == "SemEval official macro-F1"
    assert metric.score(gold, rows([c12, c12, "Other", m12, m21, "Other"])) == pytest.approx(53.33, abs=0.005)


def test_the_metric_follows_the_labels():
    assert Metric.for_labels(rows("ab")).name == "accuracy"
    assert Metric.for_labels(rows(["a", "no_relation"])).name == "micro-F1 without no_relation"
    assert Metric.for_labels([("a", "b")]).name == "micro-F1"


@given(PAIRS, st.sampled_from(["micro", "macro"]))
def test_f1_equals_scikit_learn_s(pairs, average):
    gold, predicted = zip(*pairs, ("a", "a"), strict=True)
    labels = ["a", "b", "c"] if average == "micro" else sorted(set(gold) - {"NA"})
    expected = 100 * f1_score(gold, predicted, labels=labels, average=average, zero_division=0)
    assert Metric(f"{average}-f1", "NA").score(rows(gold), rows(predicted)) == pytest.approx(expected)


@given(PAIRS, st.integers(0, 99), st.sampled_from([0.5, 1.0]))
def test_no_threshold_beats_the_best(pairs, seed, highest):
    gold, answers = rows(pair[0] for pair in pairs), rows(pair[1] for pair in pairs)
    confidences = np.random.default_rng(seed).integers(1, 10, len(pairs)) / 10
    metric = Metric("micro-f1", "NA")

    def score(threshold):
        return metric.score(
            gold, [a if c >= threshold else ("NA",) for a, c in zip(answers, confidences, strict=True)]
        )

    best = metric.best_threshold(gold, answers, confidences, highest)
    assert best <= highest
    assert score(best) == pytest.approx(max(map(score, np.arange(0.05, highest, 0.1))))


def test_the_interval_is_binomial_and_widens_for_rows_that_go_together():
    gold, predicted, metric = rows("a" * 400), rows("a" * 200 + "b" * 200), Metric("accuracy")
    assert interval(metric.resampled(gold, [predicted])[0]) == pytest.approx([45.1, 54.9], abs=0.7)
    assert interval(metric.resampled(gold, [predicted], np.arange(400) // 4)[0]) == pytest.approx(
        [40.2, 59.8], abs=1.3
    )


def test_confusions_with_several_labels_or_none():
    assert confusions([("a", "b"), ("a",)], [("a", "c"), ()]) == {
        ("a", "a"): 1,
        ("b", "c"): 1,
        ("a", "(no answer)"): 1,
    }


@pytest.mark.parametrize("number", [1, 2, 3, 5])
def test_score_reproduces_the_official_reports(number, real_data, capsys):
    folder = real_data / "semeval_original" / "scorer_examples"
    gold, answers = (str(folder / f"{name}{number}.txt") for name in ("answer_key", "proposed_answer"))
    assert main(["score", "--gold", gold, "--predicted", answers, "--json"]) == 0
    report, text = json.loads(capsys.readouterr().out), (folder / f"result_scores{number}.txt").read_text()

    def percents(line):
        return pytest.approx([float(each) for each in re.findall(r"([\d.]+)%", line)], abs=0.0051)

    assert [report["score"]] == percents(text.strip().splitlines()[-1])
    for view, section in zip(report["semeval"].values(), text.split("<<< (")[1:], strict=True):
        micro, macro = re.findall(r"^P =.*", section, re.MULTILINE)
        assert list(view["micro"].values()) == percents(micro)
        assert list(view["macro"].values()) == percents(macro)
        for label, line in re.findall(r"^ *_?(\S+) : +(P =.*)", section, re.MULTILINE):
            assert list(view["labels"][label].values())[:3] == percents(line)
    assert f"Coverage = {report['answered']}/{report['instances']}" in section
    assert [report["accuracy"]] == percents(re.search(r"as Wrong.*", section)[0])


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ("1\ta\n1\tb\n", "1\ta\n", "line 2: the id '1' occurs twice"),
        ("1\ta\n", "1\ta\n2\ta\n", "line 2: the id '2' is not in the gold"),
        ("1\ta\n2\n3\tb\n", "1\ta\n", "line 2: a line is an id"),
        ("1\ta\n", "1\ta\t0.9\n", "column of numbers"),
        ("1\tCause\n", "1\tCause(e1,e2)\n", "no direction"),
    ],
)
def test_score_refuses_files_that_do_not_match(gold, predicted, message, tmp_path, capsys):
    (tmp_path / "gold").write_text(gold)
    (tmp_path / "predicted").write_text(predicted)
    assert main(["score", f"--gold={tmp_path / 'gold'}", f"--predicted={tmp_path / 'predicted'}"]) == 2
    assert message in capsys.readouterr().err


def test_score_finds_the_label_column_by_its_header(tmp_path, capsys):
    (tmp_path / "gold.csv").write_text("Key\r\nID;Text;Label\r\n1;x;a\r\n2;y;b\r\n")
    (tmp_path / "predicted").write_text("2\tb\n1\tb\n")
    assert main(["score", f"--gold={tmp_path / 'gold.csv'}", f"--predicted={tmp_path / 'predicted'}"]) == 0
    assert "accuracy: 50.00" in capsys.readouterr().out
