from dataclasses import replace

import numpy as np
import pytest
import torch

import relspace
from relspace.data.instance import Word
from relspace.errors import UserError
from relspace.finetune.classifier import Classifier
from relspace.finetune.cnn import ConvolutionNetwork
from relspace.finetune.evaluation import evaluate
from relspace.finetune.heads import RbertHead
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.recipes import RECIPES, Recipe
from relspace.finetune.supervised import Job, fit
from relspace.model.folder.stored import save_model
from relspace.model.inputs.marking import mark
from relspace.model.inputs.styling import restyle
from relspace.model.relation_model import RelationModel
from tests.finetune.sentences import CUES, cued, sentence

TRAIN, TEST = cued(48), cued(16, seed=1)


def fitted(model, rows=TRAIN, dev=(), seed=0, **options):
    options = {"epochs": 25, "lr": 3e-3, "batch_size": 16} | options
    return fit(Job(model, Recipe(**options), dev), rows, seed)


@pytest.mark.parametrize("recipe", sorted(set(RECIPES) - {"prototypes"}))
def test_every_recipe_learns_and_survives_its_folder(stored, recipe, tmp_path):
    options = {"cnn": {"lr": 0.1}, "peng-original": {"warmup": 30, "lr": 1e-3, "epochs": 40}}.get(
        recipe, {"epochs": 40}
    )
    model = fitted(None if recipe == "cnn" else stored, dev=cued(16, seed=2), recipe=recipe, **options)
    save_model(model, tmp_path / "model")
    loaded = relspace.load(tmp_path / "model")
    assert evaluate(loaded, TEST)["score"] > 85
    assert loaded.predict(TEST) == Classifier(model).predict(TEST)
    assert loaded.encode(TEST).shape == (len(TEST), loaded.dimension)


def test_a_seed_repeats(stored):
    first, again, other = (
        fitted(stored, seed=seed, epochs=1).head_weights["output.weight"] for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_class_means_classify_before_any_training(stored):
    rows = [sentence(name, "of", "b", [name]) for name in ("bill", "gates", "microsoft")]
    assert evaluate(Classifier(fitted(stored, rows, epochs=0)), rows)["score"] == 100


def test_training_on_the_used_words_alone_changes_nothing_else(stored):
    network = TrainableEncoder(stored, TRAIN, torch.device("cpu")).eval()
    vectors = network.in_batches(network, network.tokenize(TRAIN))
    np.testing.assert_allclose(vectors, RelationModel(stored).encode(TRAIN), atol=1e-5)
    name = "bert.embeddings.word_embeddings.weight"
    changed = (fitted(stored, epochs=1).weights[name] != stored.weights[name]).any(1)
    wrote, born = stored.vocabulary.tokenizer.ids("wrote born")
    assert changed[wrote] and not changed[born]


def test_fine_tuning_drops_the_centres(stored):
    assert fitted(replace(stored, centres={"sentences": torch.zeros(64)}), epochs=1).centres == {}


def test_rbert_averages_each_mention_without_its_markers(stored):
    vocabulary = restyle(stored, "rbert", ()).vocabulary
    marked = mark(vocabulary.tokenizer([sentence("bill gates", "wrote", "the")] * 2), vocabulary.marking)
    head, places = RbertHead(1, 2), torch.arange(len(marked.ids), dtype=torch.float32)[:, None]
    assert head.pool(places[head.rows(marked)], marked).tolist() == [[0, 2.5, 7], [11, 13.5, 18]]


@pytest.mark.parametrize("head", ["class-means", "linear"])
def test_a_pair_can_have_several_labels(stored, head):
    both = [replace(row, labels=("married", "wrote")) for row in cued(12, 3, {"": "born"})]
    model = Classifier(fitted(stored, TRAIN + both, dev=TEST, head=head, epochs=40))
    answers = model.predict([sentence("ab", cue, "cd") for cue in ("born", "wrote", "of")])
    assert [set(each.relations) for each in answers] == [{"married", "wrote"}, {"wrote"}, {"NA"}]
    repeated = [replace(both[0], labels=(label,)) for label in both[0].labels]
    report = evaluate(model, repeated)
    assert (report["instances"], report["score"]) == (1, 100)


def test_confidence_without_dev_holds_rows_out_for_its_threshold(stored):
    model = fitted(stored, loss="confidence", epochs=2)
    assert model.history[-1]["sentences"] + model.history[-1]["dev_sentences"] == len(TRAIN)
    assert model.history[-1]["dev_sentences"] > 0
    assert len(model.head_weights["output.weight"]) == len(CUES) - 1


def test_a_typed_model_refuses_sentences_without_types(stored):
    model = Classifier(fitted(stored, marking="typed-marker", epochs=0))
    with pytest.raises(UserError, match="types"):
        model.predict(["<e1>ab</e1> wrote <e2>cd</e2>"])


def tagged(row, *tags):
    starts = [0, *(place + 1 for place, letter in enumerate(row.text) if letter == " ")]
    return replace(
        row, words=tuple(Word(start, start + 1, tag, tag) for start, tag in zip(starts, tags, strict=True))
    )


@pytest.mark.parametrize(("marking", "sees_the_mention"), [("C+M", True), ("OnlyC", False), ("C+T", False)])
def test_the_cnn_hides_a_hidden_mention_s_tags(marking, sees_the_mention):
    rows = [tagged(row, "A", "B", "A", "B") for row in TRAIN]
    model = Classifier(fitted(None, rows, recipe="cnn", marking=marking, epochs=0))
    same, mention, context = model.encode([rows[0], tagged(rows[0], *"BBAB"), tagged(rows[0], *"AAAB")])
    assert not np.allclose(same, context, atol=1e-5)
    assert np.allclose(same, mention, atol=1e-5) != sees_the_mention


@pytest.mark.parametrize("size", [2, 3, 5])
def test_the_cnn_equals_a_padded_convolution_of_each_sentence(size):
    tokens, lengths, filters = torch.randn(9, 4), [1, 5, 3], torch.nn.Conv1d(4, 6, size)
    owner = torch.repeat_interleave(torch.tensor(lengths))
    padding = (size - 1) // 2, size // 2
    expected = [filters(torch.nn.functional.pad(part.T, padding)).amax(1) for part in tokens.split(lengths)]
    torch.testing.assert_close(ConvolutionNetwork._pool(tokens, owner, 3, filters), torch.stack(expected))


def test_the_cnn_starts_from_word_vectors(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("wrote 1 2 3\nunseen 4 5 6\n")
    model = fitted(None, recipe="cnn", word_vectors=path, filter_widths=(2, 3), epochs=0)
    rows = model.weights["word_embeddings.weight"][model.vocabulary.tokenizer.ids("Wrote unseen")]
    assert rows.tolist() == [[1, 2, 3], [4, 5, 6]]
    path.write_text("wrote 1 2 3\nshort 4\n")
    with pytest.raises(UserError, match="line 2"):
        fitted(None, recipe="cnn", word_vectors=path)
