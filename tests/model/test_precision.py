"""Which type a model runs in, and what its int8 form promises."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import relspace
from relspace.data.reading import read_instances
from relspace.kernels.int8 import instruction_set
from relspace.model.encoder import int8, precision
from relspace.model.encoder.precision import cosines, inference_encoder, quicker_forms
from relspace.model.encoder.probe import Probe
from tests.model.encoders import encoder_of, random_batch, stock_model
from tests.tiny_models import write_tiny_model

needs_vnni = pytest.mark.skipif(not instruction_set(), reason="needs a processor with VNNI")
CPU = torch.device("cpu")
WIDE = {"hidden_size": 256, "intermediate_size": 320, "num_attention_heads": 4, "initializer_range": 0.04}
PROBE = Probe(random_batch([40] * 6), random_batch([30] * 4, rows=30, seed=1))
SAMPLE = Path(__file__).parents[2] / "examples" / "dev.jsonl"
ROWS = list(read_instances(SAMPLE))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(precision, "cpu_features", frozenset)  # so that bf16 is never on offer


@pytest.fixture(scope="module")
def wide_bert(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("wide_bert"), "bert", **WIDE)


def quickest(model, **changed):
    return inference_encoder(model.config.to_dict(), model.state_dict() | changed, PROBE, CPU)


@needs_vnni
@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("threads", [1, 3])
def test_int8_gives_the_states_of_fp32(family, threads, monkeypatch):
    monkeypatch.setattr(int8, "compute_threads", lambda: threads)
    model, batch = stock_model(family, **WIDE), random_batch([1, 150, 7, 90, 158, 33, 140], rows=50, seed=2)
    encoder, form = quickest(model)
    found, expected = encoder(batch), encoder_of(model).eval()(batch).detach()
    assert form == "int8"
    assert 0 < ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < 0.02


@needs_vnni
def test_a_row_is_the_same_alone_in_any_company_and_from_the_cache(wide_bert, monkeypatch):
    model = relspace.load(wide_bert, "cpu")
    together = model.encode(ROWS)
    assert model.precision == "int8"
    monkeypatch.setattr(int8, "quantize", None)
    monkeypatch.setattr(precision, "_float_encoder", None)
    again = relspace.load(wide_bert, "cpu")
    np.testing.assert_array_equal(np.concatenate([again.encode([row]) for row in ROWS]), together)


@needs_vnni
def test_other_weights_are_not_served_from_the_cache():
    model, name = stock_model(**WIDE), "bert.encoder.layer.1.output.LayerNorm.bias"
    before, after = quickest(model)[0], quickest(model, **{name: model.state_dict()[name] + 1})[0]
    np.testing.assert_allclose(after(PROBE.checking), before(PROBE.checking) + 1, atol=1e-5)


@needs_vnni
def test_a_model_that_int8_would_spoil_keeps_fp32():
    encoder, form = quickest(model := stock_model(**WIDE | {"initializer_range": 1.0}))
    assert form == "fp32"
    torch.testing.assert_close(
        encoder(PROBE.checking), encoder_of(model).eval()(PROBE.checking), atol=1e-2, rtol=0
    )


@needs_vnni
@pytest.mark.parametrize("head", ["class-means", "linear"])
def test_a_head_and_its_numpy_twin_agree_and_no_score_depends_on_the_batch(wide_bert, head):
    model = relspace.train_classifier(ROWS[:30], model=wide_bert, head=head, epochs=1, device="cpu")
    logits = model.network.in_batches(model.network, model.network.tokenize(ROWS))
    found = model.probabilities(ROWS)
    np.testing.assert_allclose(
        [[*row.values()] for row in found], model.decision.probabilities(logits), atol=1e-5
    )
    assert [model.probabilities([row])[0] for row in ROWS] == found
    assert pickle.loads(pickle.dumps(model)).probabilities(ROWS) == found


@needs_vnni
@pytest.mark.skipif(torch.cuda.is_available(), reason="torch is asked for the GPU")
def test_predict_and_search_start_without_torch_which_may_still_follow(wide_bert, tmp_path):
    relspace.train_classifier(ROWS, model=wide_bert, recipe="prototypes").save(tmp_path / "model")
    relspace.build_index(ROWS, tmp_path / "index", model=tmp_path / "model")
    script = f"""
import sys, relspace.model.encoder.precision
from relspace.apps.cli import main
relspace.model.encoder.precision.cpu_features = frozenset
assert main(["predict", "--model", "model", "--data", "{SAMPLE}"]) == 0
assert main(["search", "--index", "index", "<e1>a</e1> wrote <e2>b</e2>"]) == 0
model = relspace.load("model")
assert "torch" not in sys.modules
model.save("copy")
assert model.network.width == 256 and relspace.load("copy").predict(["<e1>a</e1> of <e2>b</e2>"])
"""
    words = [sys.executable, "-P", "-c", script]  # the cache, in this folder, is also called relspace
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_without_llvmlite_a_model_runs_in_fp32(wide_bert, monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    assert relspace.load(wide_bert, "cpu").precision == "fp32"


@needs_vnni
def test_a_classifier_and_an_index_keep_their_answers(wide_bert, tmp_path, monkeypatch):
    quick = relspace.train_classifier(ROWS, model=wide_bert, recipe="prototypes", device="cpu")
    exact = relspace.load(quick, "cpu", "fp32")
    assert (quick.precision, exact.precision) == ("int8", "fp32")
    found, expected = ([[*row.values()] for row in each.probabilities(ROWS)] for each in (quick, exact))
    np.testing.assert_allclose(found, expected, atol=0.03)
    relspace.build_index(ROWS, tmp_path / "index", model=wide_bert, device="cpu")
    monkeypatch.setattr(int8, "takes_int8", lambda _: False)
    elsewhere = relspace.open_index(tmp_path / "index", "cpu")
    assert elsewhere.model.precision == "fp32"
    assert [hits[0]["text"] for hits in elsewhere.search_many(ROWS, 1)] == [row.text for row in ROWS]


@pytest.mark.parametrize(
    ("features", "width", "encoding", "classifying"),
    [
        ({"vnni", "avx512bf16"}, 768, ["int8", "bf16"], ["int8"]),
        ({"vnni", "amx-bf16", "avx512bf16"}, 768, ["bf16", "int8", "bf16"], ["int8"]),
        ({"vnni", "avx512bf16"}, 312, ["bf16"], []),
        ({"vnni", "avx512bf16"}, 192, [], []),
        (set(), 768, [], []),
    ],
)
def test_a_cpu_is_offered_only_what_it_gains_by(monkeypatch, features, width, encoding, classifying):
    monkeypatch.setattr(precision, "cpu_features", lambda: features)
    monkeypatch.setattr("relspace.kernels.int8.instruction_set", lambda: features & {"vnni"})
    config = {"model_type": "bert", "hidden_size": width}
    assert [[*quicker_forms(config, CPU, each)] for each in (False, True)] == [encoding, classifying]


@pytest.mark.parametrize(
    ("generation", "encoding", "classifying"),
    [(9, ["bf16", "fp16"], ["fp16"]), (7, ["fp16"], ["fp16"]), (6, [], [])],
)
def test_a_gpu_is_offered_the_half_types_that_it_has(monkeypatch, generation, encoding, classifying):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (generation, 5))
    assert [[*quicker_forms({}, torch.device("cuda"), each)] for each in (False, True)] == [
        encoding,
        classifying,
    ]


def test_fp16_is_taken_unless_it_overflows(monkeypatch):
    monkeypatch.setattr(precision, "quicker_forms", lambda *_: ["fp16"])
    model, name = stock_model(), "bert.encoder.layer.0.output.dense.bias"
    assert quickest(model)[1] == "fp16"
    assert quickest(model, **{name: 1e6 * model.state_dict()[name]})[1] == "fp32"


@pytest.mark.gpu
@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "twins, as on a T4"])
def test_a_classifier_on_a_gpu_runs_in_fp16(wide_bert, monkeypatch, kernels):
    exact = relspace.train_classifier(ROWS, model=wide_bert, recipe="prototypes", device="cpu")
    if not kernels:
        monkeypatch.setattr("relspace.kernels.dispatch._faults", ["too old"])
    quick, exact = relspace.load(exact, "cuda"), relspace.load(exact, "cpu", "fp32")
    assert quick.precision == "fp16"
    assert min(cosines(quick.encode(ROWS), exact.encode(ROWS))) > 0.999
    found, expected = ([[*row.values()] for row in each.probabilities(ROWS)] for each in (quick, exact))
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_parts_that_overlap_come_back_in_order(tiny_bert, monkeypatch, device):
    model = relspace.load(tiny_bert, device, "fp32")
    whole = model.encode(ROWS)
    monkeypatch.setattr("relspace.model.relation_model.SENTENCES_AT_ONCE", 7)
    np.testing.assert_allclose(model.encode(ROWS), whole, atol=1e-4)
