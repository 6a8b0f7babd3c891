import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import relspace
from relspace.apps.cli import main
from relspace.data.cooccurrence import Cooccurrence
from relspace.errors import UserError
from relspace.glore import train_path_encoder
from relspace.glore.encoder.model import PathEncoder, Tokenised
from relspace.glore.encoder.nearest import PathIndex
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings
from relspace.retrieval import plan
from tests.glore.parsed_sentences import path_with

TINY = PathSettings(layers=1, width=16, dimension=15, epochs=12, batch_size=64, lr=0.01)
SHARES = {"born": {"birthplace": 3, "None": 1}, "died": {"deathplace": 1}, "works": {"employer": 1}}
MIXED = ["<appos>", path_with("born"), "<-nsubj>##died##<nmod:in>##town3##<appos>", path_with("works")]


def graph_of(count):
    """The verb decides the relation, and the noun is noise."""
    edges = {
        (f"<-nsubj>##{verb}##<nmod:in>##town{n}##<appos>", relation): weight
        for n in range(count)
        for verb, weights in SHARES.items()
        for relation, weight in weights.items()
    }
    return PathGraph(Cooccurrence.of(edges))


@pytest.fixture(scope="module", params=["transformer", "gru"])
def encoder(request):
    return train_path_encoder(graph_of(100), replace(TINY, architecture=request.param))


def test_an_unseen_path_gets_its_verb_s_distribution(encoder):
    (shares,) = encoder.distributions(["<-nsubj>##born##<nmod:in>##hamlet##<appos>"])
    found = dict(zip(encoder.relations, shares, strict=True))
    assert found == pytest.approx({"birthplace": 0.75, "None": 0.25, "deathplace": 0, "employer": 0}, abs=0.1)
    report = encoder.report
    assert report["held_out"]["loss"] == pytest.approx(min(report["held_out_losses"]))
    assert report["held_out"]["loss"] < report["prior"]["loss"] / 2


def test_a_vector_depends_on_its_path_alone_and_survives_saving(encoder, tmp_path):
    paths = [*MIXED, MIXED[0], "##word##".join(["<dep>"] * 40)]
    vectors = encoder.embed(paths)
    assert (vectors.shape, vectors.dtype, encoder.embed([]).shape) == ((6, 15), np.float32, (0, 15))
    np.testing.assert_allclose(vectors, np.vstack([encoder.embed([path]) for path in paths]), atol=1e-5)
    encoder.save(tmp_path / "encoder")
    np.testing.assert_array_equal(relspace.open_glore(tmp_path / "encoder").embed(paths), vectors)
    (tmp_path / "encoder" / "vocabulary.txt").write_text("cut\n")
    with pytest.raises(UserError, match="damaged"):
        PathEncoder.load(tmp_path / "encoder")


@torch.no_grad()
def test_packing_gives_what_torch_s_own_layers_give_on_padded_paths(encoder):
    network, reader = encoder.network, encoder.network.reader
    tokenised, expected = Tokenised(MIXED, encoder.ids, 20), []
    for ids in torch.from_numpy(tokenised.ids).to(encoder.device).split(tokenised.lengths.tolist()):
        states = network.tokens(ids)
        if encoder.shape.architecture == "gru":
            expected.append(reader.projection(reader.gru(states.flip(0))[1][-1]))
            continue
        ours, stock = reader.layers[0], torch.nn.TransformerEncoderLayer(16, 4, 64, batch_first=True)
        stock.self_attn.in_proj_weight, stock.self_attn.in_proj_bias = ours.qkv.weight, ours.qkv.bias
        stock.self_attn.out_proj, stock.linear1, stock.linear2 = ours.mix, ours.up, ours.down
        stock.norm1, stock.norm2 = ours.attention_norm, ours.output_norm
        padded = torch.nn.functional.pad(states, (0, 0, 0, 20 - len(ids))) + reader.positions.weight
        padding = torch.arange(20, device=ids.device) >= len(ids)
        states = stock.eval()(padded[None], src_key_padding_mask=padding[None])[0]
        expected.append(reader.projection(states.masked_fill(padding[:, None], 0).flatten()))
    np.testing.assert_allclose(encoder.embed(MIXED), torch.stack(expected).tanh().cpu(), atol=1e-3)


def test_paths_in_another_scheme_are_refused_both_ways(encoder):
    stanford = [f"<-nsubj>##{verb}##<prep>##in##<pobj>" for verb in SHARES]
    with pytest.raises(UserError, match=r"another label scheme.*'pobj', 'prep'"):
        encoder.embed(stanford)
    other = PathGraph(Cooccurrence.of(zip(stanford, "abc", strict=True)))
    other_encoder = train_path_encoder(other, replace(TINY, epochs=1))
    assert other_encoder.embed(stanford).shape == (3, 15)
    with pytest.raises(UserError, match="'nmod'"):
        other_encoder.embed(graph_of(1).edges.rows)


def test_training_repeats_and_stops_when_the_held_out_loss_stalls():
    labels = np.random.default_rng(0).choice(list("abc"), 400).tolist()
    noise = PathGraph(Cooccurrence.of((path_with(f"v{n}"), label) for n, label in enumerate(labels)))
    first, second = (
        train_path_encoder(noise, replace(TINY, epochs=200, patience=2), device="cpu") for _ in "ab"
    )
    assert len(first.report["held_out_losses"]) == first.report["best_epoch"] + 2 < 200
    np.testing.assert_array_equal(first.embed(MIXED), second.embed(MIXED))


def test_word_vectors_start_the_words_and_set_the_width(tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_text("the 9 9 9 9\nBorn 1 2 3 4\n. . . 7 7 7 7\nborn 0 0 0 0\n")
    settings = replace(TINY, word_vectors=glove, width=None, epochs=1, lr=1e-9)
    encoder = train_path_encoder(graph_of(2), settings)
    assert encoder.network.tokens.weight[encoder.ids["born"]].tolist() == pytest.approx([1, 2, 3, 4])
    assert encoder.report["words_with_vectors"] == 1
    with pytest.raises(UserError, match="have 4 numbers"):
        train_path_encoder(graph_of(2), replace(settings, width=16))


@pytest.mark.parametrize("bad", [{"layers": 0}, {"heads": 5}, {"dropout": 1}, {"lr": -1}, {"width": 10**6}])
def test_bad_settings_name_their_flag(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        replace(TINY, **bad)


def test_a_compressed_index_finds_what_exact_search_does(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MOST_EXACT_ROWS", 100)
    graph = graph_of(400)
    encoder, paths = train_path_encoder(graph, replace(TINY, epochs=1, lr=1e-6)), graph.edges.rows
    index = PathIndex.build(encoder, graph, tmp_path / "index")
    assert json.loads((tmp_path / "index" / "nearest.json").read_text())["search"]
    vectors = torch.nn.functional.normalize(torch.from_numpy(encoder.embed(paths)))
    exact = (vectors[::20] @ vectors.T).topk(6).values[:, 1:].numpy()
    found = np.array([[hit["score"] for hit in hits] for hits in index.nearest(paths[::20], 5)])
    assert (found >= exact[:, -1:] - 1e-3).mean() >= 0.9


def test_the_commands_from_glore_s_lines_to_nearest_paths(tmp_path, capsys, monkeypatch):
    def glore(words):
        status = main(["glore", *words.split()])
        return status or capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    graph, query = graph_of(4), "<-nsubj>##died##<nmod:in>##town0##<appos>"
    (tmp_path / "g.tsv").write_text("".join(graph.lines()).replace("town3", "new town"))
    trained = glore(
        "train --graph g.tsv --out m --layers 1 --width 16 --dimension 8 --epochs 60 --lr .01 --json"
    )
    assert json.loads(trained)["paths"] == 12
    assert "wrote 12 embeddings" in glore("embed --model m --graph g.tsv --out v.txt --index i")
    exported = {
        cells[0]: cells[1:] for cells in map(str.split, (tmp_path / "v.txt").read_text().splitlines())
    }
    assert "<-nsubj>##born##<nmod:in>##new_town##<appos>" in exported
    vectors = np.array(list(exported.values()), np.float32)
    np.testing.assert_array_equal(vectors, PathEncoder.load("m").embed(list(exported)))
    assert glore(f"embed --model m {query}").split()[0] == query
    (embedded,) = json.loads(glore(f"embed --model m --json {query}"))
    assert embedded["vector"] == pytest.approx(list(map(float, exported[query])), abs=1e-5)

    hits = json.loads(glore(f"nearest --index i {query} -k 3 --json"))
    assert [hit["relations"] for hit in hits] == [{"deathplace": 1.0}] * 3
    assert query not in [hit["path"] for hit in hits]
    assert len(relspace.open_glore("i").nearest([query], k=99)[0]) == 11
    assert "predicted: deathplace" in glore(f"show --model m {query}")

    assert glore("embed --model m --graph g.tsv --out g.tsv --overwrite") == 2
    assert glore("train --graph g.tsv --out m") == glore(f"nearest --index m {query}") == 2
    with pytest.raises(UserError, match="is not a folder of"):
        relspace.open_glore(tmp_path)
