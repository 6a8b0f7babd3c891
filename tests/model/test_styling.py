from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import relspace
from relspace.data.instance import Entity, Instance
from relspace.finetune.recipes import Recipe
from relspace.finetune.supervised import Job, fit
from relspace.model.folder.stored import load_model, save_model
from relspace.model.inputs.forms import FORMS
from relspace.model.inputs.marking import mark
from relspace.model.inputs.styling import restyle
from tests.finetune.sentences import cued, sentence
from tests.tiny_models import SIZES, roberta_tokenizer, write_tiny_model

GATES = sentence("Bill Gates", "founded", "Microsoft", types=("BORN_IN", "THE"))
ROLES = {"[unused0]": "[E1]", "[unused1]": "[/E1]", "[unused2]": "[E2]", "[unused3]": "[/E2]"}


@pytest.fixture(scope="module")
def bert(tiny_bert):
    return load_model(tiny_bert)


@pytest.fixture(scope="module")
def vocabularies(bert):
    return {name: restyle(bert, name, [GATES]).vocabulary for name in FORMS}


def spelled(vocabulary, instance):
    """The tokens, with the two that the relation vector is read at in braces."""
    marked = mark(vocabulary.tokenizer([instance]), vocabulary.marking)
    tokens = map(Tokenizer.from_str(vocabulary.tokenizer.definition).id_to_token, marked.ids)
    tokens = [ROLES.get(token, token.replace("unused", "")) for token in tokens]
    return " ".join(f"{{{token}}}" if i in marked.packed().rows else token for i, token in enumerate(tokens))


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "C+M": "{[E1]} bill gates [/E1] founded {[E2]} microsoft [/E2] .",
        "C+T": "{[E1]} [11] [/E1] founded {[E2]} [14] [/E2] .",
        "OnlyC": "{[E1]} [4] [/E1] founded {[E2]} [5] [/E2] .",
        "OnlyM": "{[E1]} bill gates [/E1] {[E2]} microsoft [/E2]",
        "OnlyT": "{[E1]} [11] [/E1] {[E2]} [14] [/E2]",
        "entity-mask": "{[11]} founded {[14]} .",
        "punct": "{@} bill gates @ founded {#} microsoft # .",
        "typed-marker": "{[14]} bill gates [15] founded {[20]} microsoft [21] .",
        "typed-punct": "{@} * born in * bill gates @ founded {#} ^ the ^ microsoft # .",
        "rbert": "{$} bill gates $ founded {#} microsoft # .",
        "unmarked": "{bill} gates founded {microsoft} .",
    }.items(),
)
def test_each_form_is_written_as_published(vocabularies, name, expected):
    assert spelled(vocabularies[name], GATES) == f"[CLS] {expected} [SEP]"


def test_unseen_types_are_unknown_and_signs_in_the_text_are_text(vocabularies):
    assert "{[E1]} [10] [/E1]" in spelled(vocabularies["C+T"], sentence("a", "of", "b", types=("NEW", "THE")))
    assert spelled(vocabularies["rbert"], sentence("a", "# $", "b")) == "[CLS] {$} a $ # $ {#} b # . [SEP]"


def test_the_switches_for_reproduction(bert, tiny_roberta, tmp_path):
    assert spelled(restyle(bert, "rbert", (), end_token=False).vocabulary, GATES).endswith("# .")
    roberta = load_model(tiny_roberta)
    save_model(restyle(roberta, "punct", (), word_spaces=False), tmp_path / "model")
    assert "Ġ" in spelled(restyle(roberta, "punct", ()).vocabulary, GATES)
    assert "Ġ" not in spelled(load_model(tmp_path / "model").vocabulary, GATES)


SPAN = st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True).map(sorted)


@given(
    st.sampled_from(list(FORMS)), st.lists(st.tuples(SPAN, SPAN), min_size=1, max_size=3), st.integers(24, 60)
)
def test_any_form_fits_its_window_and_marks_a_batch_as_it_marks_one(vocabularies, name, spans, limit):
    vocabulary = vocabularies[name].with_max_length(limit)
    rows = [
        Instance("a b c d " * 10, *(Entity(2 * start, 2 * end - 1, type="THE") for start, end in pair))
        for pair in spans
    ]
    together = mark(vocabulary.tokenizer(rows), vocabulary.marking)
    for i, row in enumerate(rows):
        alone, (start, end) = (
            mark(vocabulary.tokenizer([row]), vocabulary.marking),
            together.bounds[i : i + 2],
        )
        assert together.ids[start:end].tolist() == alone.ids.tolist()
        assert (together.markers[i] - start).tolist() == alone.markers[0].tolist()
        assert end - start <= limit and alone.ids[-1] == vocabulary.marking.end
        assert (alone.mentions[0, ::2] < alone.mentions[0, 1::2]).all()


def write_stock_model(folder, family):
    if family in ("bert", "roberta"):
        return write_tiny_model(folder, family)
    tokenizer = roberta_tokenizer()
    if family == "xlm-roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", *"▁.abcdefghijklmnopqrstuvwxyz", "<mask>"]
        tokenizer = transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **SIZES, **ids)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("marking", ["C+M", "typed-marker"])
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "modernbert"])
def test_markers_survive_training_saving_and_stock_loading(family, marking, tmp_path):
    """There are more types than BERT has unused entries."""
    rows = [replace(row, head=replace(row.head, type=f"T{i}")) for i, row in enumerate(cued(24))]
    base = load_model(write_stock_model(tmp_path / "base", family))
    save_model(fit(Job(base, Recipe(marking=marking, epochs=1)), rows, 0), tmp_path / "model")

    model = relspace.load(tmp_path / "model")
    stock = transformers.AutoModel.from_pretrained(tmp_path / "model")
    marked = mark(model.tokenizer(rows[-1:]), model.marking)
    assert len(set(marked.ids[marked.markers[0]]) - set(marked.ids[marked.text_places])) == 4
    assert len(transformers.AutoTokenizer.from_pretrained(tmp_path / "model")) == stock.config.vocab_size
    states = stock(torch.from_numpy(marked.ids)[None]).last_hidden_state[0].detach()
    np.testing.assert_allclose(model.encode(rows)[-1], states[marked.markers[0, ::2]].flatten(), atol=1e-4)
