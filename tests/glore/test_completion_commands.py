import json
import resource
import shutil
from pathlib import Path

import pytest
import torch

import relspace
from relspace.apps.cli import main
from relspace.data.json_lines import write_instances
from relspace.glore.completion.model import CompletionModel
from tests.glore.parsed_sentences import clause

QUICK = ["--dimension", "32", "--negatives", "32", "--batch-size", "64", "--epochs", "15"]
FACTS = [(f"/m/p{n}", ("born", "works")[n % 2], f"/m/{'cf'[n % 2]}{n // 2 % 11}") for n in range(132)]
PARTS = {"facts": FACTS[:100], "dev": FACTS[100:112], "test": FACTS[112:]}


def write(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return str(path)


def run(capsys, *words):
    capsys.readouterr()
    assert main(["glore", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def refusal(capsys, *words):
    assert main(["glore", *map(str, words)]) == 2
    return capsys.readouterr().err


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """In FB15k-237's layout. Each subject has one fact, and all but the last two have a mention."""
    folder = tmp_path_factory.mktemp("freebase")
    text = [(s, f"[XXX]:<-nsubj>:{r}:<nmod>:[YYY]", o, "2") for s, r, o in FACTS[:-2]]
    return {
        f"--{name}": write(folder / f"{name}.txt", rows)
        for name, rows in (PARTS | {"text-lines": text}).items()
    }


def complete(files, out, *words):
    return ["complete", *(word for pair in files.items() for word in pair), "--out", str(out), *QUICK, *words]


@pytest.fixture(scope="module")
def model(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("completion") / "model"
    assert main(["glore", *complete(files, out)]) == 0
    return out


@pytest.mark.parametrize("paths", ["none", "free", "conv", "pretrained"])
def test_only_text_finds_the_facts_of_new_subjects(files, tmp_path, capsys, paths):
    test = run(capsys, *complete(files, tmp_path / "model", "--paths", paths))["test"]
    assert [each["facts"] for each in test.values()] == [20, 18, 2, 20, 20]
    assert test["mentioned_first"]["hits@1"] == 90
    assert test["with_mention"]["mrr"] < 50 if paths == "none" else test["with_mention"]["mrr"] > 90
    assert (tmp_path / "model" / "encoder").is_dir() == (paths == "pretrained")


def test_test_facts_change_no_weight(files, model, tmp_path, capsys):
    tails = [o for _, _, o in PARTS["test"]]
    others = [(s, "born", o) for (s, _, _), o in zip(PARTS["test"], tails[::-1], strict=True)]
    run(capsys, *complete(files | {"--test": write(tmp_path / "test.txt", others)}, tmp_path / "other"))
    first, second = CompletionModel.load(model), relspace.open_glore(str(tmp_path / "other"))
    assert torch.equal(first.entity_vectors, second.entity_vectors)
    assert torch.equal(first.relation_vectors, second.relation_vectors)


def test_a_saved_model_gives_its_scores_again(files, model, capsys):
    saved = json.loads((model / "completion.json").read_text())
    for test in files["--test"], model / "test.jsonl":
        assert run(capsys, "suggest", "--model", model, "--test", test)["test"] == saved["test"]


def test_new_entities_are_scored_and_training_facts_are_not(files, model, tmp_path, capsys):
    test = write(tmp_path / "test.txt", [FACTS[0], ("/m/new", "likes", "/m/c1")])
    report = run(capsys, "suggest", "--model", model, "--test", test)
    assert (report["training_facts"], report["new_entities"], report["new_relations"]) == (1, 1, 1)
    # All 154 other entities tie.
    assert report["test"]["all"] == pytest.approx({"facts": 1, "mrr": 100 / 77.5, "hits@1": 0, "hits@10": 0})
    assert "trained on every one" in refusal(capsys, "suggest", "--model", model, "--test", files["--facts"])


def test_suggestions_are_new_facts(model, capsys):
    question = ["suggest", "--model", model, "--relation", "born"]
    tails = [each["tail"] for each in run(capsys, *question, "--head", "/m/p0", "-k", "1000")]
    assert len(tails) == 152 and "/m/c0" not in tails and tails[0].startswith("/m/c")
    heads = run(capsys, *question, "--tail", "/m/c0")
    assert len(heads) == 10 and not {(each["head"], "born", each["tail"]) for each in heads} & set(FACTS)
    assert "for example, ['/m/c1', '/m/c10']" in refusal(capsys, *question, "--head", "C1")
    assert "one of --head and --tail" in refusal(capsys, *question)


def test_an_encoder_that_counted_held_out_pairs_is_refused(tmp_path, capsys):
    rows = [clause("Ada", "met", "Acme", r, ids=(s, o)) for s, r, o in FACTS]
    write_instances(data := tmp_path / "data.jsonl", rows)
    fit = ["complete", "--data", data, "--epochs", "1", "--out"]
    run(capsys, *fit, tmp_path / "split", "--paths", "none")
    held_out = [tmp_path / "split" / f"{part}.jsonl" for part in ("dev", "test")]
    for name, options in ("leaky", []), ("clean", ["--exclude", *held_out]):
        run(capsys, "count", "--data", data, "--out", tmp_path / f"{name}-graph", *options)
        size = ["--layers", "1", "--width", "8", "--epochs", "1"]
        run(capsys, "train", "--graph", tmp_path / f"{name}-graph", "--out", tmp_path / name, *size)
    assert "counted the pairs of 26 dev or test facts" in refusal(
        capsys, *fit, tmp_path / "out", "--encoder", tmp_path / "leaky"
    )
    assert run(capsys, *fit, tmp_path / "out", "--encoder", tmp_path / "clean")["test"]["all"]["facts"] == 13


def test_a_model_s_own_encoder_serves_its_own_split_only(files, model, tmp_path, capsys):
    encoder = ["--encoder", str(model / "encoder"), "--epochs", "1"]
    drawn = {name: files[name] for name in ("--facts", "--text-lines")}
    assert "has counted the pairs" in refusal(capsys, *complete(drawn, tmp_path / "out", *encoder))
    assert run(capsys, *complete(files, tmp_path / "out", *encoder))["test"]["all"]["facts"] == 20


def test_an_encoder_that_cannot_be_judged_needs_a_given_split(files, tmp_path, capsys):
    drawn = {name: files[name] for name in ("--facts", "--text-lines")}
    lines = write(tmp_path / "graph.tsv", [("<-nsubj>##born##<nmod>", "born", "1")])
    run(capsys, "train", "--graph", lines, "--out", tmp_path / "encoder", "--width", "8", "--epochs", "1")
    encoder = ["--encoder", str(tmp_path / "encoder"), "--epochs", "1"]
    assert "before the held-out facts were drawn" in refusal(
        capsys, *complete(drawn, tmp_path / "out", *encoder)
    )
    assert main(["glore", *complete(files, tmp_path / "out", *encoder)]) == 0
    printed = capsys.readouterr()
    assert "the scores hold only if" in printed.err and "without a mention" in printed.out


@pytest.mark.parametrize("setting", ["--dev-share=10", "--dimension=0", "--l2=nan", "--negatives=99999999"])
def test_a_bad_setting_is_named(files, tmp_path, capsys, setting):
    assert main(["glore", *complete(files, tmp_path / "out", setting)]) == 2
    assert setting.split("=")[0] in capsys.readouterr().err


def test_mistakes_are_named_and_overwrite_nothing(files, model, tmp_path, capsys):
    out, facts = tmp_path / "out", {"--facts": files["--facts"]}
    for words, cause in [
        (complete(facts, model), "already holds"),
        (complete({}, out), "give --facts"),
        (complete(facts, out, "--paths", "conv"), "need text"),
        (complete(facts, out, "--test", files["--facts"]), "no fact is left"),
        (complete(files | {"--dev": files["--test"]}, out), "also a test fact"),
        (complete(facts, out, "--test", write(tmp_path / "ids.txt", [("Q1", "born", "Q2")])), "such as 'Q1'"),
    ]:
        assert cause in refusal(capsys, *words)
    assert not out.exists()
    shutil.copytree(model, out)
    (out / "names.json").write_text('{"entities": [], "relations": []}')
    assert "damaged" in refusal(capsys, "suggest", "--model", out, "--test", files["--test"])


@pytest.mark.parametrize(
    "command", ["train --graph graph.tsv --width 64 --layers 1", "complete --facts facts.tsv"]
)
def test_a_full_disk_ends_in_one_message_and_leaves_nothing(command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("graph.tsv").write_text("<a>\tr\t1\n<b>\ts\t1\n")
    Path("facts.tsv").write_text("".join(f"Q{n}\tP1\tQ{n + 1}\n" for n in range(40)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        status = main(["glore", *command.split(), "--epochs", "1", "--out", "out"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and capsys.readouterr().err.splitlines()[-1].startswith("relspace: cannot write")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["facts.tsv", "graph.tsv"]
