import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch.testing import assert_close

from relspace.errors import UserError
from relspace.model.encoder.building import build_encoder
from relspace.model.encoder.packed import PackedEncoder
from relspace.model.inputs.packing import PackedBatch
from tests.model.encoders import encoder_of, random_batch, states_and_gradients, stock_model, weighted_sum

PACKED = ["bert", "roberta", "xlm-roberta", "camembert"]
OTHERS = ["distilbert", "modernbert"]
EACH_KIND = ["bert", "roberta", "distilbert"]
BATCH = random_batch([7, 70, 1, 7, 12, 3], rows=20)


def stock_outputs(model, batch):
    states, logits = [], []
    for ids in np.split(batch.ids, batch.bounds[1:-1]):
        ids = torch.tensor(ids, dtype=torch.int64)[None]
        states.append(model.base_model(ids)[0][0])
        logits.append(model(ids).logits[0])
    return torch.cat(states)[batch.rows], torch.cat(logits)[batch.rows]


@pytest.mark.parametrize("family", PACKED + OTHERS)
def test_states_loss_and_gradients_equal_those_of_transformers(family):
    # With five layers, a block has more than one.
    model = stock_model(family, num_hidden_layers=5) if family == "bert" else stock_model(family)
    encoder = encoder_of(model, masked_lm=True, dropout=0.0)
    assert isinstance(encoder, PackedEncoder) == (family in PACKED)
    targets = torch.arange(len(BATCH.rows))
    expected, logits = stock_outputs(model, BATCH)
    expected_loss = F.cross_entropy(logits, targets, reduction="sum")
    named = dict(model.named_parameters(remove_duplicate=False))
    names, parameters = list(named), list(named.values())
    expected_gradients = torch.autograd.grad(expected_loss + weighted_sum(expected), parameters)

    states = encoder(BATCH)
    loss = encoder.masked_lm_loss(states, targets)
    (loss + weighted_sum(states)).backward()

    assert_close(states, expected, atol=2e-5, rtol=1e-5)
    assert_close(loss, expected_loss)
    gradients = encoder.to_stock({name: p.grad for name, p in encoder.named_parameters()})
    assert len(gradients) == len(list(model.parameters()))
    expected = dict(zip(names, expected_gradients, strict=True))
    assert_close(gradients, {name: expected[name] for name in gradients}, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("family", EACH_KIND)
def test_stock_names_round_trip_without_reading_the_parameters(family):
    model = stock_model(family)
    encoder = encoder_of(model, masked_lm=True)
    tensors = {name: p.detach().clone() for name, p in encoder.named_parameters()}
    for parameter in encoder.parameters():
        parameter.data = torch.empty(0)
    stock = encoder.to_stock(tensors)
    assert_close(stock, dict(model.named_parameters()), atol=0, rtol=0)
    assert save(stock)
    assert_close(encoder.from_stock(stock), tensors, atol=0, rtol=0)


@pytest.mark.parametrize("family", [*EACH_KIND, "modernbert"])
def test_a_bare_model_loads_and_gets_a_fresh_head(family):
    model = stock_model(family)
    weights = model.base_model.state_dict() | {"pooler.dense.bias": torch.zeros(32)}
    encoder = build_encoder(model.config.to_dict(), weights, masked_lm=True).eval()
    states = encoder(BATCH)
    assert_close(states, encoder_of(model).eval()(BATCH))
    assert encoder.masked_lm_loss(states, torch.arange(len(states))).isfinite()


def test_old_norm_names_and_half_precision_weights_load():
    model = stock_model()
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.half()
        for name, tensor in model.state_dict().items()
    }
    states = build_encoder(model.config.to_dict(), weights, masked_lm=True).eval()(BATCH)
    assert_close(states, encoder_of(model).eval()(BATCH), atol=0.02, rtol=0)


@pytest.mark.parametrize("family", EACH_KIND)
def test_a_missing_or_misshapen_tensor_is_named(family):
    model = stock_model(family)
    name = f"{model.base_model_prefix}.embeddings.LayerNorm.bias"
    weights = dict(model.state_dict())
    with pytest.raises(UserError, match=rf"{name} has shape \(3,\)"):
        build_encoder(model.config.to_dict(), weights | {name: torch.zeros(3)})
    del weights[name]
    with pytest.raises(UserError, match=f"lack {name}"):
        build_encoder(model.config.to_dict(), weights)


@pytest.mark.parametrize("kind", ["no-such-model", "gpt2", "bart"])
def test_models_that_are_not_encoders_are_refused(kind):
    with pytest.raises(UserError, match=kind):
        build_encoder({"model_type": kind}, {})


@pytest.mark.parametrize("family", EACH_KIND)
def test_no_masked_rows_give_zero_loss_and_zero_gradients(family):
    encoder = encoder_of(stock_model(family), masked_lm=True)
    loss = encoder.masked_lm_loss(encoder(BATCH)[:0], torch.zeros(0, dtype=torch.int64))
    loss.backward()
    assert loss == 0
    assert all(not p.grad.any() for p in encoder.parameters())


@pytest.mark.parametrize("family", EACH_KIND)
def test_biases_and_norms_do_not_decay(family):
    encoder = encoder_of(stock_model(family), masked_lm=True)
    decay = {id(p): group["weight_decay"] for group in encoder.parameter_groups(0.5) for p in group["params"]}
    spread = {name: torch.full_like(p, decay[id(p)]) for name, p in encoder.named_parameters()}
    for name, tensor in encoder.to_stock(spread).items():
        assert (tensor == (0.5 if tensor.dim() == 2 else 0)).all(), name


@pytest.mark.parametrize("family", EACH_KIND)
def test_the_seed_fixes_dropout_with_and_without_gradients(family):
    encoder = encoder_of(stock_model(family), dropout=0.2)
    first = states_and_gradients(encoder, BATCH, seed=1)
    assert_close(states_and_gradients(encoder, BATCH, seed=1), first, atol=0, rtol=0)
    with torch.no_grad():
        torch.manual_seed(1)
        assert_close(encoder(BATCH), first["states"], atol=0, rtol=0)
        assert not torch.allclose(encoder(BATCH), first["states"], atol=0.1)


@pytest.mark.parametrize("family", EACH_KIND)
def test_the_longest_sentence_runs(family):
    model = stock_model(family)
    encoder = encoder_of(model).eval()
    assert encoder.max_length == (158 if family == "roberta" else 160)
    batch = random_batch([encoder.max_length, 2])
    assert_close(encoder(batch), stock_outputs(model, batch)[0], atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("autocast", [False, True])
def test_bf16_stays_close_to_fp32(autocast):
    encoder = encoder_of(stock_model(), masked_lm=True, dropout=0.0)
    dtype, results = torch.float32 if autocast else torch.bfloat16, []
    for low in (False, True):
        encoder.to(dtype if low else torch.float32).zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=low and autocast):
            states = encoder(BATCH)
            loss = encoder.masked_lm_loss(states, torch.arange(len(states)))
        loss.backward()
        results.append([states.detach(), *(p.grad.clone() for p in encoder.parameters())])
    assert (states.dtype, loss.dtype) == (dtype, torch.float32)
    for exact, rounded in zip(*results, strict=True):
        assert (rounded - exact).norm() < 0.05 * exact.norm()


def test_the_bert_family_needs_neither_transformers_nor_triton(tiny_bert):
    script = """
import json, sys, numpy as np, safetensors.torch
from relspace.model.encoder.building import build_encoder
from relspace.model.inputs.packing import PackedBatch
config, weights = json.load(open("config.json")), safetensors.torch.load_file("model.safetensors")
build_encoder(config, weights, masked_lm=True)(PackedBatch(np.arange(5), np.array([0, 5]), np.arange(2)))
print(*{"transformers", "triton", "torch._dynamo"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tiny_bert, capture_output=True, check=True)
    assert done.stdout.split() == []


def test_filler_sentences_change_nothing():
    model, batch = stock_model(), random_batch([9, 5, 3] * 17, rows=40)
    states = encoder_of(model).eval()(batch)
    assert_close(states, stock_outputs(model, batch)[0], atol=2e-5, rtol=1e-5)


@torch.no_grad()
def test_inference_follows_the_weights_however_they_change():
    encoder = encoder_of(stock_model()).eval()
    for change in (lambda p: p.mul_(0.9), lambda p: p.data.mul_(0.9), lambda p: p[1].add_(1)):
        encoder(BATCH)
        change(encoder.block1)
        with torch.enable_grad():
            expected = copy.deepcopy(encoder)(BATCH)
        assert_close(encoder(BATCH), expected)


def test_no_rows_and_no_sentences_give_no_states():
    encoder = encoder_of(stock_model()).eval()
    nothing = np.zeros(0, np.int64)
    with torch.no_grad():
        assert encoder(random_batch([4], rows=0)).shape == (0, 32)
        assert encoder(PackedBatch(nothing, np.zeros(1, np.int64), nothing)).shape == (0, 32)
    with pytest.raises(ValueError, match="161 tokens"):
        encoder(random_batch([161]))
