import json

import numpy as np
import pytest
import torch

import relspace
from relspace.data.wordings import Wordings, read_wordings
from relspace.errors import UserError
from relspace.model.folder.stored import load_model, save_model
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped
from relspace.pretrain.phrase_loss import phrase_loss
from relspace.pretrain.sampling.phrases import NOT_STATED, STATED, UNKNOWN, PhraseBatches
from relspace.pretrain.settings import PretrainingJob, Training
from tests.pretrain.corpora import make_corpus, write_facts

WORDINGS = {
    "founder": Wordings(("founded by", "Y founded X", "made by"), 2, "who began it"),
    "author": Wordings(("written by", "X was made by Y"), 1),
    "spouse": Wordings(("married",), symmetric=True),
}
SYMMETRIC = ("spouse", "rival_of")  # one is declared, and one known by its name
FACTS = [(f"h{i}", f"t{i}", label) for i, label in enumerate([*WORDINGS, "no_relation"] * 6)]
FACTS += [("a", "b", "rival_of"), ("t0", "h0", "no_relation")]


@pytest.fixture(scope="module")
def batches(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    corpus = make_corpus([write_facts(folder / "data.jsonl", FACTS)], model, folder / "corpus")
    return PhraseBatches(corpus, Training("phrases", batch_size=32), WORDINGS)


def expected(row, phrase, is_reversed):
    label, words = FACTS[row][2], phrase.text.partition(" .")[0]
    says = {
        "X founded by Y": ["founder"],
        "Y founded X": ["founder"],
        "X made by Y": ["founder", "author"],
        "X was made by Y": ["founder", "author"],
        "X written by Y": ["author"],
        "X married Y": ["spouse"],
        "X rival of Y": ["rival_of"],
    }[words]
    if FACTS[row][:2] == ("t0", "h0") and is_reversed and "founder" in says:
        return UNKNOWN  # another sentence says so of the two
    return STATED if label in says and (label in SYMMETRIC or not is_reversed) else NOT_STATED


def test_the_truth_follows_direction_symmetry_and_shared_wordings(batches):
    seen = set()
    for step in range(30):
        rows, phrases, classes, truth = batches(step)
        wanted = [[expected(row, x, way) for x in phrases] for way in (False, True) for row in rows]
        assert truth.tolist() == wanted
        along, against = classes.reshape(2, -1)
        assert (along == against).tolist() == [FACTS[row][2] in SYMMETRIC for row in rows]
        assert len(set(classes[classes < 0])) == 2 * sum(FACTS[row][2] == "no_relation" for row in rows) == 16
        seen |= {x.text for x in phrases}
    assert {"X founded by Y . who began it", "X founded by Y .", "X rival of Y ."} < seen


def test_a_batch_depends_on_its_step_alone(batches):
    first, _, again = batches(5), batches(9), batches(5)
    assert (first.rows.tolist(), first.phrases) == (again.rows.tolist(), again.phrases)


def test_the_loss_is_small_only_if_the_right_way_round_beats_the_bar():
    def loss(phrase):
        vectors, truth = torch.tensor([[1.0, 0], phrase]), torch.tensor([[STATED], [NOT_STATED]])
        return phrase_loss(vectors, torch.tensor([0, 1]), truth, Training("phrases")).item()

    assert loss([1, 0]) < 1e-3 < 4 < loss([1, 1]) < loss([0, 1])


def test_wordings_come_from_any_descriptions_file(tmp_path):
    entries = {"P1": ["born in", "a . b"], "P2": {"name": "x", "wordings": ["wed"], "symmetric": True}}
    (path := tmp_path / "w.json").write_text(json.dumps(entries))
    found = [wordings for _, wordings in read_wordings(path).values()]
    assert found == [Wordings(("born in",), 1, "a . b"), Wordings(("wed",), symmetric=True)]
    (table := tmp_path / "w.csv").write_text("label,name,symmetric\nspouse,,\n\nP3,rival of,Yes\nP4,wrote,\n")
    assert [each.symmetric for _, each in read_wordings(table).values()] == [True, True, False]
    path.write_text(json.dumps({"P2": {"name": "x", "wordings": "wed"}}))
    with pytest.raises(UserError, match="'P2': wordings must be a list"):
        read_wordings(path)


def test_a_base_without_a_head_learns_phrases_and_their_direction(model, sample, tmp_path):
    stored = load_model(model)
    for name in [name for name in stored.weights if name.startswith("cls.")]:
        del stored.weights[name]
    save_model(stored, tmp_path / "bare")
    records = [json.loads(line) for line in sample.read_text().splitlines()]
    options = {"recipe": "phrases", "steps": 60, "batch_size": 16, "lr": 0.003}
    rows = relspace.pretrain_encoder(records, tmp_path / "run", tmp_path / "bare", **options).metrics
    with pytest.raises(UserError, match=r"lr was 0.003, not 0.1"):
        relspace.pretrain_encoder(records, tmp_path / "run", tmp_path / "bare", **options | {"lr": 0.1})
    assert {row["mlm_loss"] for row in rows} == {0}
    assert np.mean([row["loss"] for row in rows[-10:]]) < 0.7 * rows[0]["loss"]
    trained = RelationModel.load(tmp_path / "run" / "model", precision="fp32")
    along, against = vectors = trained.encode(["<e1>a</e1> wrote <e2>b</e2>", "<e2>a</e2> wrote <e1>b</e1>"])
    np.testing.assert_allclose(swapped(along), against, atol=1e-5)
    logits = trained.match(vectors, trained.encode_phrases(["wrote", "Y wrote X"]))
    np.testing.assert_allclose(logits, logits[::-1, ::-1], atol=1e-3)
    with pytest.raises(UserError, match="phrases recipe"):
        RelationModel.load(model).match(vectors, vectors)


def test_a_related_pair_brings_an_unrelated_one_of_its_own_sentence(model, tmp_path):
    def row(number, tail, label):
        return {"text": f"a of b and c {number}", "head": "a", "tail": tail, "relation": label}

    rows = [x for n in range(300) for x in (row(n, "b", f"r{n % 3}"), row(n, "c", "no_relation"))]
    (data := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    drawn = PhraseBatches(
        make_corpus([data], model, tmp_path / "corpus"), Training("phrases", batch_size=40), {}
    )
    chosen = drawn(0).rows
    assert (chosen[:30] % 2 == 0).all() and (chosen[30:] % 2 == 1).all()
    assert (chosen[30:36] == chosen[:6] + 1).all()


def test_the_built_in_encoder_keeps_its_recipe_by_default(tmp_path):
    def recipe(**options):
        return PretrainingJob(data=(), out=tmp_path, **options).training.recipe

    assert (recipe(), recipe(model="other"), recipe(training=Training("cp"))) == ("phrases", "cp", "cp")


def test_a_head_that_reads_no_marker_is_refused_on_a_mirrored_encoder(sample):
    with pytest.raises(UserError, match="marks head and tail alike"):
        relspace.train_classifier(sample, head="pooler")
