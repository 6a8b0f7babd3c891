"""Made-up sentences with parses, in which the verb gives the relation."""

import json
import shutil

import numpy as np
import pytest

import relspace
from relspace.apps.cli import main
from relspace.data.instance import Entity, Instance, Word
from relspace.data.json_lines import write_instances
from relspace.data.reading import read_instances
from relspace.errors import UserError
from relspace.glore import train_path_encoder
from relspace.glore.bags.data import Bags
from relspace.glore.bags.model import BagModel
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings

VERBS = {"founded": "founder", "married": "spouse", "wrote": "author", "was": "NA"}
QUICK = "--train train.jsonl --epochs 12 --batch-size 16"


def sentence(head, verb, tail, label):
    text, after = f"{head} {verb} {tail}", len(head) + len(verb) + 2
    spans = (0, len(head)), (len(head) + 1, after - 1), (after, len(text))
    edges = (2, "nsubj"), (0, "root"), (2, "dobj")
    words = tuple(Word(*span, None, None, *edge) for span, edge in zip(spans, edges, strict=True))
    return Instance(text, Entity(*spans[0], head), Entity(*spans[2], tail), (label,), words=words)


def pairs(name, count):
    """Every other related pair also has a sentence that says nothing, and that comes first."""
    for number in range(count):
        verb, label = [*VERBS.items()][number % 4]
        for said in ["was", verb] if number % 8 < 3 else [verb]:
            yield sentence(f"{name}{number}", said, f"x{number}", label)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    parts = {"train": pairs("a", 64), "dev": pairs("b", 16), "test": pairs("c", 16)}
    parts = {name: list(rows) for name, rows in parts.items()}
    parts["train"].append(sentence("x0", "leaked", "c0", "NA"))
    parts["corpus"] = [sentence("c1", "spilled", "x1", "spouse"), sentence("d", "wed", "e", "spouse")]
    parts["corpus"].append(sentence("j", "built", "k", "founder"))
    parts["none"] = [sentence("f", "was", "g", "NA")]
    parts["rare"] = [sentence(f"h{n}", "was", "i", "NA" if n else "spouse") for n in range(20)]
    for name, rows in parts.items():
        write_instances(folder / f"{name}.jsonl", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        flags = "--dev dev.jsonl --test test.jsonl --learn-paths --corpus corpus.jsonl --plot model/curve.svg"
        assert main(f"glore bags {QUICK} {flags} --out model".split()) == 0
    return folder


@pytest.fixture
def glore(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(command, status=0):
        capsys.readouterr()
        assert main(["glore", *command.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in command else printed.out

    return run


def test_a_moved_model_ranks_the_true_facts_first_with_the_sentence_that_states_them(folder, glore, tmp_path):
    shutil.copytree(folder / "model", tmp_path / "moved")
    report = glore(f"rank --model {tmp_path / 'moved'} --data test.jsonl -k 12 --json")
    assert (report["bags"], report["gold_facts"]) == (16, 12)
    assert [each["max F1"] for each in report["systems"].values()] == [100, 100]
    assert all(fact["gold"] == [fact["relation"]] for fact in report["facts"])
    assert [VERBS[fact["text"].split()[1]] for fact in report["facts"]] == [
        f["relation"] for f in report["facts"]
    ]
    assert sorted(fact["sentences"] for fact in report["facts"]) == [1] * 6 + [2] * 6
    assert "attention + paths" in (folder / "model" / "curve.svg").read_text()


def test_test_pairs_reach_neither_the_attention_nor_the_counts(folder):
    known = PathEncoder.load(folder / "model" / "paths").ids
    assert "wed" in known and "leaked" not in known and "spilled" not in known
    assert BagModel.load(folder / "model").training["bags"] == 64


def test_an_encoder_that_counted_a_test_pair_is_refused_with_the_commands_for_a_clean_one(folder, glore):
    graph = PathGraph.of(read_instances(folder / "train.jsonl"))
    settings = PathSettings("gru", width=8, dimension=8, epochs=1)
    train_path_encoder(graph, settings).save(folder / "leaky")
    flags = "--train train.jsonl --epochs 1 --dev dev.jsonl --test test.jsonl"
    message = glore(f"bags {flags} --paths leaky --out new", 2)
    assert "such as 'c0' and 'x0'" in message and "--exclude dev.jsonl test.jsonl" in message
    assert not (folder / "new").exists()

    train_path_encoder(PathGraph(graph.edges), settings).save(folder / "unlisted")
    glore(f"bags {flags} --paths unlisted --out unchecked")
    assert glore("rank --model unchecked --data test.jsonl --json")["overlap"]["counted_entity_pair"] is None


@pytest.mark.parametrize(("name", "counted"), [("test", 0), ("dev", 0), ("corpus", 2), ("train", 88)])
def test_rank_counts_the_rows_whose_pair_the_path_encoder_counted(glore, name, counted):
    overlap = glore(f"rank --model model --data {name}.jsonl --json")["overlap"]
    assert overlap["counted_entity_pair"] == counted


def test_new_sentences_are_parsed_by_the_pipeline_of_training(folder, glore):
    glore("bags --train train.jsonl --dev dev.jsonl --epochs 1 --paths model/paths --spacy ours --out piped")
    (folder / "plain.txt").write_text(text := "<e1>a</e1> wrote <e2>b</e2>")
    assert "download ours" in glore("rank --model piped --data plain.txt", 2)
    with pytest.raises(UserError, match="download ours"):
        relspace.open_glore(folder / "piped").rank([text])


@pytest.mark.parametrize("label", ["author", "spouse"])
def test_a_corpus_may_have_or_lack_the_named_label_for_no_relation(folder, glore, label):
    flags = f"--epochs 1 --learn-paths --corpus corpus.jsonl --no-relation {label} --out {label}"
    glore(f"bags --train train.jsonl --dev dev.jsonl {flags}")
    assert label not in PathEncoder.load(folder / label / "paths").relations


def test_scores_depend_on_neither_labels_nor_repeats_nor_order_nor_batches(folder, monkeypatch):
    model, rows = BagModel.load(folder / "model"), list(pairs("c", 8))

    def scores(rows):
        return {(f.sentence.head.id, f.relation): f.score for f in model.rank(rows, None)}

    expected = scores(rows)
    for each in rows:
        each.labels = ()
    assert len(expected) == 8 * 3
    monkeypatch.setattr("relspace.glore.bags.model.AT_ONCE", 3)
    assert scores([*rows[::-1], *rows[:3]]) == pytest.approx(expected, abs=1e-5)


def test_path_sums_equal_a_plain_sum_and_a_bag_without_a_path_stays(folder):
    model, rows = BagModel.load(folder / "model"), list(pairs("c", 4))
    rows[-1].tail, rows[-1].inside_words = Entity(0, 1, "on the head's word"), True
    bags, paths = Bags.of(rows, paths=True), model.paths
    expected = np.zeros((4, 4))
    for bag, path in zip(bags.owners[:-1], bags.paths, strict=False):
        expected[bag] += paths.classifier(paths.embed([path]))[0].softmax(0).detach().numpy()
    assert bags.paths[-1] is None
    np.testing.assert_allclose(paths.sums(bags), expected, atol=1e-5)
    assert len(model.rank(bags, None)) == 4 * 3
    assert len(model.rank(rows[-1:], None)) == 3
    with pytest.raises(UserError, match="paths=True"):
        model.rank(Bags.of(rows))


def test_an_encoder_learns_and_its_folder_gives_the_same_scores(glore, tiny_bert):
    flags = f"--model {tiny_bert} --lr 1e-2 --paths model/paths --dev dev.jsonl --test test.jsonl"
    trained = glore(f"bags {QUICK} {flags} --out bert --json")
    assert trained["test"]["systems"]["attention"]["max F1"] > 90 and trained["left_out"] == 1
    assert glore("rank --model bert --data test.jsonl --json")["systems"] == trained["test"]["systems"]


def test_without_dev_a_tenth_is_held_out_and_a_seed_repeats_its_model(glore):
    first, second = (
        glore(f"bags --train train.jsonl --epochs 2 --bag-size 1 --out {out} --json") for out in "pq"
    )
    assert first["dev"]["bags"] + first["training"]["bags"] == 65 and 6 <= first["dev"]["bags"] <= 7
    assert [*first["dev"]["systems"]] == ["attention"]
    assert len({glore(f"rank --model {out} --data test.jsonl") for out in "pq"}) == 1
    assert first["training"] == second["training"]


def test_unlabelled_rows_are_ranked_and_training_rows_are_pointed_out(folder, glore):
    row = sentence("h\x1b[2J", "married", "i", "NA")
    row.labels = ()
    write_instances(folder / "new.jsonl", [row])
    printed = glore("rank --model model --data new.jsonl -k 1")
    assert "| spouse | i" in printed and "\x1b" not in printed and "AUC" not in printed
    assert "needs a label" in glore("rank --model model --data new.jsonl --plot new.png", 2)
    assert "an entity pair of the training data" in glore("rank --model model --data train.jsonl")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"bags {QUICK} --out model", "already holds"),
        (f"bags {QUICK} --out new --test train.jsonl", "nothing is left"),
        (f"bags {QUICK} --out new --dev dev.jsonl --test none.jsonl", "no test pair has a relation"),
        (f"bags {QUICK} --out new --paths model/paths", "needs --dev"),
        (f"bags {QUICK} --out new --paths model --dev dev.jsonl", "not a relspace path encoder"),
        (f"bags {QUICK} --out new --paths model/paths --learn-paths", "not both"),
        (f"bags {QUICK} --out new --corpus corpus.jsonl", "needs --learn-paths"),
        (f"bags {QUICK} --out new --bag-size 0", "--bag-size must be above 0"),
        ("bags --train none.jsonl --out new", "10 different entity pairs"),
        ("bags --train rare.jsonl --out new", "too few pairs have a relation"),
        ("bags --train none.jsonl --dev dev.jsonl --out new", "two labels"),
        ("rank --model model/paths --data test.jsonl", "not a relspace bag-level extractor"),
        ("rank --model model --data test.jsonl -k 0", "--k must be above 0"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(folder, glore, command, message):
    assert message in glore(command, 2)
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bags.safetensors", "broken", "damaged"),
        ("bags.json", '{"format_version": 1}', "damaged"),
        ("sentences/config.json", "{", "damaged"),
        ("sentences/config.json", None, "damaged"),
        ("sentences/relspace.json", None, "damaged"),
        ("sentences/relspace.json", '{"format_version": 1}', "damaged"),
        ("sentences/tokenizer.json", "broken", "damaged"),
        ("paths/encoder.safetensors", None, "damaged"),
        ("bags.json", '{"format_version": 99}', "upgrade"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(folder, tmp_path, name, content, message):
    shutil.copytree(folder / "model", tmp_path / "model")
    file = tmp_path / "model" / name
    file.write_text(content) if content else file.unlink()
    with pytest.raises(UserError, match=message):
        BagModel.load(tmp_path / "model")
