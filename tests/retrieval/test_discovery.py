import shlex
from dataclasses import replace

import numpy as np
import pytest

import relspace
from relspace.apps.cli import main
from relspace.data.marked_text import parse_marked
from relspace.model.builtin import known_relations
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit
from relspace.retrieval import discovery, grouping
from tests.searching import answer_of, build, matching_model, refusal_of

KNOWN = [each.phrase for each in known_relations().values()]


def around(centre, count, seed=0):
    return unit(centre + 0.4 * unit(np.random.default_rng(seed).normal(size=(count, len(centre))))).astype(
        "f4"
    )


@pytest.mark.parametrize("cells", [400, 20])
def test_groups_are_found_without_their_number(monkeypatch, cells):
    monkeypatch.setattr(grouping, "MOST_CELLS", cells)
    sizes = [90, 40, 20, 20]
    vectors = np.vstack([around(np.eye(64)[kind], size, kind) for kind, size in enumerate(sizes)])
    found = grouping.group(vectors, 0.5)
    assert len(set(found)) == len({*zip(found, np.repeat(range(4), sizes), strict=True)}) == 4


@pytest.fixture
def discovered(encoder, tmp_path, monkeypatch):
    """By a model whose vectors follow the verb. Nothing known is like `and`, and `by` is undirected."""
    folder = matching_model(encoder, tmp_path / "model")
    axes = np.eye(relspace.load(folder).dimension, dtype="f4")
    centres = {"in": axes[0], "of": axes[1], "and": axes[2], "by": unit(axes[3] + swapped(axes[3]))}

    def encode(_, rows, hide_names=False):
        if hide_names:
            return np.vstack([axes[:2], swapped(axes[0]), axes[3], np.tile(axes[9], (len(rows) - 4, 1))])
        return np.vstack([around(centres[row.text.split()[1]], 1, seed) for seed, row in enumerate(rows)])

    def groups(*marks, labels=()):
        texts = [(verb, n) for verb, count in (("in", 9), ("and", 30), ("by", 12)) for n in range(count)]
        texts += [("of", number % 2) for number in range(20)]
        rows = [parse_marked(each.format(*text)) for text in texts for each in marks]
        build(tmp_path / "index", folder, [replace(row, labels=labels * ("by" in row.text)) for row in rows])
        return relspace.discover(tmp_path / "index")

    monkeypatch.setattr(RelationModel, "encode", encode)
    return groups


def test_of_all_pairs_the_unrelated_the_inverse_lists_and_a_few_sentences_make_no_group(discovered):
    (group,) = discovered("<e1>a</e1> {} <e2>b</e2> {}", "<e2>a</e2> {} <e1>b</e1> {}")
    assert group["size"] == 9 and group["phrase"] == KNOWN[0]
    assert len({each["text"] for each in group["examples"] if " in " in each["text"]}) == 3
    assert group["query"] == [group["phrase"], *group["examples"]]


def test_marked_pairs_of_an_unknown_relation_are_named_by_their_wording(discovered):
    unknown, known = discovered("<e1>a</e1> {} <e2>b</e2> {}", labels=("no_relation",))
    assert (unknown["phrase"], unknown["size"], unknown["query"]) == ("X and Y", 30, unknown["examples"])
    assert (known["phrase"], known["size"]) == (KNOWN[0], 9)


def test_sizes_are_scaled_up_from_a_sample(compressed_index, monkeypatch):
    monkeypatch.setattr(discovery, "SAMPLED_ROWS", 400)
    sizes = [group["size"] for group in relspace.discover(compressed_index)]
    assert sizes == sorted(sizes, reverse=True) and 2000 < sum(sizes) <= 4000


def test_the_command_prints_what_python_gives_and_queries_that_run(exact_index, tmp_path, capsys):
    index = relspace.open_index(exact_index)
    groups = relspace.discover(index, 2)
    assert len(groups) == 2 and answer_of(capsys, "discover", "--index", exact_index, "-k", 2) == groups
    assert main(["discover", "--index", str(exact_index), "-k", "1"]) == 0
    words = shlex.split(capsys.readouterr().out.strip().splitlines()[-1])
    assert answer_of(capsys, *words[1:]) == index.search(groups[0]["query"])
    assert "not a relspace index" in refusal_of(capsys, "discover", "--index", tmp_path)
