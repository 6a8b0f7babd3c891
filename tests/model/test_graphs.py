"""The encoder on its kernels and graphs: for real on a GPU, else in Triton's interpreter with a stand-in."""

import copy
import gc
from unittest.mock import MagicMock

import pytest
import torch
from torch.testing import assert_close

from relspace.kernels import dispatch
from relspace.model.encoder import graphs, layers, packed
from relspace.model.encoder.graphs import CudaRecorder
from tests.kernels.checks import DEVICE
from tests.model.encoders import encoder_of, random_batch, states_and_gradients, stock_model, weighted_sum
from tests.model.recorder import StandInRecorder

CLOSE = {"atol": 1e-4, "rtol": 1e-4, "check_device": False}
SMALL, OTHER = random_batch([9, 30, 4], rows=12), random_batch([25, 2], rows=5, seed=1)
LONG = random_batch([6, 70], rows=8)


def use_kernels(monkeypatch):
    if DEVICE.type == "cpu":
        monkeypatch.setattr(dispatch, "has_kernels", lambda device: True)
        StandInRecorder(monkeypatch)


@pytest.fixture
def pair(monkeypatch):
    """The same encoder without and with graphs."""
    use_kernels(monkeypatch)
    plain, fast = (encoder_of(stock_model(num_attention_heads=1)).to(DEVICE) for _ in range(2))
    fast.accelerate()
    return plain, fast


def gradients(encoder):
    return [parameter.grad for parameter in encoder.parameters()]


@pytest.mark.parametrize(("family", "depth"), [("bert", 5), ("roberta", 1)])
def test_the_kernels_match_the_twins(family, depth, monkeypatch):
    encoder = encoder_of(stock_model(family, num_hidden_layers=depth), dropout=0.0)
    expected = states_and_gradients(copy.deepcopy(encoder), LONG)
    use_kernels(monkeypatch)
    encoder.to(DEVICE).accelerate()
    assert_close(states_and_gradients(encoder, LONG), expected, **CLOSE)


def test_graphs_give_the_same_masks_and_gradients_as_batches_and_weights_change(pair):
    plain, fast = pair
    larger, many_rows = random_batch([64, 60, 64, 55, 60]), random_batch([10], rows=100)
    recordings = []
    for seed, batch in enumerate([SMALL, OTHER, LONG, larger, SMALL, many_rows]):
        assert_close(
            states_and_gradients(fast, batch, seed), states_and_gradients(plain, batch, seed), **CLOSE
        )
        recordings.append(fast.graphs.recordings)
        for parameter in [*plain.parameters(), *fast.parameters()]:
            parameter.data.mul_(0.9)
    assert [recordings.index(each) for each in recordings] == [0, 0, 2, 3, 3, 5]


def test_results_survive_later_replays_and_gradients_accumulate(pair):
    results = []
    for encoder in pair:
        torch.manual_seed(0)
        states = []
        for batch in (SMALL, OTHER):
            states.append(encoder(batch))
            weighted_sum(states[-1]).backward()
        results.append([states, gradients(encoder), torch.get_rng_state()])
    assert_close(*results, **CLOSE)


def test_two_forward_passes_may_share_one_backward_pass(pair):
    for encoder in pair:
        torch.manual_seed(0)
        (weighted_sum(encoder(SMALL)) + weighted_sum(encoder(OTHER))).backward()
    assert_close(*map(gradients, pair), **CLOSE)
    assert not pair[1].graphs.busy


def test_a_pass_without_gradients_has_the_same_masks_and_each_replay_has_new_ones(pair):
    fast = pair[1]
    with torch.no_grad():
        torch.manual_seed(3)
        first, second = fast(SMALL), fast(SMALL)
    assert gradients(fast) == [None] * 4
    assert not torch.allclose(first, second, atol=0.1)
    torch.manual_seed(3)
    states = fast(SMALL)
    assert torch.equal(states, first)
    assert fast.graphs.busy
    del states
    assert not fast.graphs.busy


def test_a_block_has_its_gradient_before_the_earlier_block_runs(pair):
    fast, waiting = pair[1], []
    loss = weighted_sum(fast(OTHER))
    for block in (fast.block0, fast.block1):
        block.register_post_accumulate_grad_hook(lambda _: waiting.append(len(fast.graphs.latest().backward)))
    loss.backward(retain_graph=True)
    assert waiting == [1, 0]
    with pytest.raises(RuntimeError, match="one backward pass"):
        loss.backward()


def test_moved_parameters_and_a_full_set_of_buckets_still_train_correctly(pair, monkeypatch):
    plain, fast = pair
    monkeypatch.setattr(graphs, "MOST_BUCKETS", 1)
    fast(OTHER)
    for parameter in [*plain.parameters(), *fast.parameters()]:
        parameter.data = parameter.data * 0.5
    assert_close(states_and_gradients(fast, OTHER), states_and_gradients(plain, OTHER), **CLOSE)
    assert list(fast.graphs.recordings.buckets) == [256]


def test_graphs_follow_autocast(pair):
    results = []
    for encoder in pair:
        torch.manual_seed(0)
        with torch.autocast(DEVICE.type, torch.bfloat16 if DEVICE.type == "cuda" else torch.float16):
            states = encoder(SMALL)
        weighted_sum(states).backward()
        results.append([states, *gradients(encoder)])
    assert pair[1].graphs.recordings.states.element_size() == 2
    for expected, found in zip(*results, strict=True):
        assert found.dtype == torch.float32
        assert (found - expected).norm() < 0.02 * expected.norm()


def test_graphs_are_left_out_on_the_cpu_on_request_and_for_short_jobs(monkeypatch):
    encoder = encoder_of(stock_model())
    encoder.accelerate()
    use_kernels(monkeypatch)
    encoder.to(DEVICE).accelerate(graphs=False)
    encoder.accelerate(steps=3)
    assert encoder.graphs is None


def test_the_layers_compile_whole(monkeypatch):
    use_kernels(monkeypatch)
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda *a, **options: compile_(*a, backend="aot_eager", **options))
    encoder = encoder_of(stock_model(num_attention_heads=1), dropout=0.0).to(DEVICE)
    expected = states_and_gradients(encoder, SMALL)
    encoder.training_blocks = layers.compiled(encoder.training_blocks)
    assert_close(states_and_gradients(encoder, SMALL), expected, **CLOSE)


@pytest.mark.gpu
@pytest.mark.parametrize("fused", [True, False])
def test_bert_base_layers_in_bf16_graphs_stay_close_to_the_cpu(fused, monkeypatch):
    monkeypatch.setattr(packed, "FUSED_KERNELS", fused)
    sizes = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
    exact = encoder_of(stock_model(**sizes, initializer_range=0.02), dropout=0.0)
    fast = copy.deepcopy(exact).to(DEVICE, torch.bfloat16)
    fast.accelerate()
    for lengths in ([30, 45, 100] * 20, [20, 64] * 9):
        batch = random_batch(lengths, rows=200)
        found = states_and_gradients(fast, batch)
        for name, expected in states_and_gradients(exact, batch).items():
            assert (found[name].cpu() - expected).norm() < 0.05 * expected.norm(), name


@pytest.mark.gpu
def test_smaller_buckets_take_little_more_memory():
    fast = encoder_of(stock_model(hidden_size=256, intermediate_size=1024)).to(DEVICE, torch.bfloat16)
    fast.accelerate()
    reserved = []
    for sentences in range(1000, 700, -30):
        states_and_gradients(fast, random_batch([32] * sentences))
        torch.cuda.empty_cache()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] < 1.5 * reserved[0]


def test_garbage_is_not_collected_during_a_capture(monkeypatch):
    for name in ("Stream", "graph_pool_handle", "CUDAGraph", "graph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    seen = []
    CudaRecorder(DEVICE).record(lambda: seen.append(gc.isenabled()))
    assert seen == [False] and gc.isenabled()
