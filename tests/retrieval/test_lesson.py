import numpy as np
import pytest

import relspace
from relspace.data.labels import no_relation_label
from relspace.data.reading import read_instances
from relspace.model.vectors import unit
from relspace.retrieval.feedback import Boundary, learn, most_useful


def test_accepted_and_rejected_rows_each_turn_the_query():
    draw = np.random.default_rng(0)
    kinds = unit(draw.normal(size=(20, 64)))
    kind = np.arange(1000) % 20
    rows = unit(kinds[kind] + 0.06 * draw.normal(size=(1000, 64)))
    query = unit(kinds[0] + 1.1 * kinds[1])

    def precision(*judged):
        vector = learn(query, rows[list(judged)], kind[list(judged)] == 0, rows).vector
        return np.mean(kind[np.argsort(-rows @ vector)[:50]] == 0)

    assert np.mean(kind[np.argsort(-rows @ query)[:50]] == 0) < 0.4
    assert min(precision(0, 20, 1, 21), precision(1, 21, 41, 61)) > 0.9


def test_useful_rows_lie_at_the_bar_and_are_no_copies():
    sure, far = [1, 0, 0, 0], [-1, 0, 0, 0]
    doubtful = unit(np.array([[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1.1, 0], [1, 0, 0, 1]]))
    boundary = Boundary(np.eye(4)[0], 0.707, 20)
    rows = np.vstack([sure, far, doubtful])
    assert most_useful(boundary, rows, doubtful[3:], np.zeros((1, 4)), 2).tolist() == [2, 4]


def test_rejected_hits_go_and_no_hit_is_offered_twice(either_index):
    index = relspace.open_index(either_index)
    lesson, seen = index.teach("born in", label="rare" if len(index) > 300 else "x"), []
    assert lesson.to_judge() == lesson.search()
    while hits := lesson.to_judge(30):
        lesson.accept(*hits[::2]).reject(*hits[1::2])
        seen += (hit["id"] for hit in hits)
    passing = index.search("born in", 1000, label="rare" if len(index) > 300 else "x")
    assert sorted(seen) == sorted(hit["id"] for hit in passing)
    accepted = [row["id"] for row in lesson.rows() if row["relation"] == "born in"]
    assert sorted(hit["id"] for hit in lesson.search(1000)) == sorted(accepted)


def test_a_sentence_is_offered_once(raw_index):
    lesson = relspace.open_index(raw_index).teach("born in")
    hits = lesson.reject(*lesson.search(2)).to_judge(20)
    assert len({hit["text"] for hit in hits}) == 20


@pytest.mark.parametrize("name", ["judged.jsonl", "judged.csv"])
def test_judgements_are_rows_to_train_and_extract_with(exact_index, encoder, rows, tmp_path, name):
    lesson = relspace.open_index(exact_index).teach(rows[0])
    hits = lesson.search(6)
    lesson.accept(hits).reject(*hits[3:])
    with pytest.raises(relspace.UserError, match="name the relation"):
        lesson.rows()
    lesson.save(tmp_path / name, "founded")
    labels = [row.labels[0] for row in read_instances(tmp_path / name)]
    assert labels == ["founded"] * 3 + [no_relation_label(labels)] * 3
    assert relspace.train_classifier(tmp_path / name, encoder, recipe="prototypes").predict(hits)
    (tmp_path / "names.txt").write_text("bill\nmicrosoft\n")
    options = {"examples": tmp_path / name, "names": tmp_path / "names.txt", "min_score": 0}
    assert {each["relation"] for each in relspace.extract(["bill founded microsoft."], **options)} == {
        "founded"
    }
