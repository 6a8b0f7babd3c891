import json

import pytest

from relspace.apps.cli import main
from relspace.data.writing import table_line
from relspace.errors import UserError
from relspace.metrics.scoring import score_answers
from tests.data.samples import CASES, lines, write

KEY = CASES / "scores/key.tsv"


@pytest.mark.parametrize(
    ("gold", "predicted", "score", "rows"),
    [
        ("key.tsv", "ans_pred.csv", 0, 4),
        ("ans_pred.csv", "ans_pred.csv", 0, 4),
        ("key_guid.tsv", "ans_guid.tsv", 0, 2),
        ("key_num.tsv", "ans_num.tsv", 100, 4),
    ],
)
def test_the_right_column_and_rows_are_scored(capsys, gold, predicted, score, rows):
    folder = CASES / "scores"
    assert (
        main(["score", "--gold", f"{folder / gold}", "--predicted", f"{folder / predicted}", "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert (report["score"], report["instances"]) == (score, rows)


def test_a_header_of_unknown_names_is_no_row(tmp_path):
    gold, predicted = (write(tmp_path / f"{x}.csv", f"Nr,Klasse\n1,{x[0]}\n2,{x[1]}\n") for x in ("ab", "ba"))
    assert score_answers(gold, predicted).report["score"] == 0


def test_what_predict_prints_is_read(tmp_path):
    ids = ["a\x1b[2J", "=1+1", "a\tb\nc"]
    gold = write(tmp_path / "g.jsonl", lines({"text": "x", "id": each, "relation": "r"} for each in ids))
    predicted = write(tmp_path / "p.tsv", "".join(table_line([each, "r"]) for each in ids))
    assert score_answers(gold, predicted).report["score"] == 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,relation,my model\n1,founded,NA\n2,born in,NA\n", r"\['relation', 'my model'\] to score"),
        ("id,relation,label\n1,founded,0\n", r"\['relation', 'label'\] to score"),
        ("1,founded,NA\n2,born in,NA\n", "every row has further columns"),
        ("1\t0\n2\t1\n", "both as names, or both as numbers"),
        ("1\tfounded\n2\tborn_in\n", "use one spelling"),
        ("prediction\nfounded\nNA\n", "no ids, and 2 rows for the 4"),
    ],
)
def test_answers_that_could_be_misread_are_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        score_answers(KEY, write(tmp_path / "p.csv", content))
