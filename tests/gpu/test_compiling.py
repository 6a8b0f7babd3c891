"""All that a BERT-base job launches, with its real specialisations, compiled for four generations of GPU."""

import torch

from relspace.diagnosis.rehearsal import random_batch
from relspace.kernels import dispatch, feed_forward
from relspace.kernels.adamw import AdamWState, AdamWStep, adamw_step
from relspace.kernels.contrastive import contrastive_sum
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.comparison import random_encoder
from relspace.pretrain.engine import ChunkModel
from tests.kernels.compile_check import SHARED_MEMORY_LIMITS, compile_launches


def launch_a_step():
    from triton.runtime import driver

    dispatch.has_kernels = lambda device: True
    feed_forward._fuses = lambda *_: driver.active.get_current_target().arch == 90
    model = Architecture.from_config({"model_type": "bert", "num_hidden_layers": 1})
    encoder = random_encoder(model).bfloat16()
    (chunk,), labels = random_batch(model.vocabulary, 4, 1, longest=70)
    vectors, loss = ChunkModel(encoder)(chunk)
    (loss + contrastive_sum(vectors, torch.from_numpy(labels), slice(None))).backward()
    weights = encoder.block0
    state = AdamWState(*torch.empty(3, len(weights)))
    adamw_step(state, weights.data, weights.grad, torch.ones(()), AdamWStep(2, 1e-4, (0.9, 0.999), 1e-8, 0.0))


def test_a_training_step_compiles_and_fits_in_shared_memory():
    kernels = compile_launches(launch_a_step, SHARED_MEMORY_LIMITS)
    for architecture in SHARED_MEMORY_LIMITS:
        names = " ".join(each.name for each in kernels if each.architecture == architecture)
        for part in ("short", "long", "gelu", "norm", "dropout", "adamw", "cross_entropy", "score_gradients"):
            assert part in names
        assert ("widen" in names) == (architecture == 90)
