"""Small random models and batches for the encoder's tests."""

import functools

import numpy as np
import torch

from relspace.model.encoder.building import build_encoder
from relspace.model.inputs.packing import PackedBatch, bounds_of

VOCABULARY = 75
COMMON = {"vocab_size": VOCABULARY, "max_position_embeddings": 160, "initializer_range": 0.2}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SPECIAL = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "cls", "sep")}
SETTINGS = {
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48},
    "modernbert": SIZES | SPECIAL,
}


@functools.cache
def stock_model(family="bert", **settings):
    from transformers import AutoConfig, AutoModelForMaskedLM

    config = AutoConfig.for_model(family, **COMMON | SETTINGS.get(family, SIZES) | settings)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = AutoModelForMaskedLM.from_config(config).eval()
        for parameter in model.parameters():
            if parameter.dim() == 1:  # they start as zeros and ones, which would hide a mix-up
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model


def encoder_of(model, **options):
    return build_encoder(model.config.to_dict(), model.state_dict(), **options)


def random_batch(lengths, rows=9, seed=0):
    random = np.random.default_rng(seed)
    tokens = sum(lengths)
    ids = random.integers(2, VOCABULARY, tokens, dtype=np.int32)
    return PackedBatch(ids, bounds_of(np.array(lengths)), random.integers(tokens, size=rows))


def weighted_sum(states):
    return (states * torch.arange(states.numel(), device=states.device).sin().view_as(states)).sum()


def states_and_gradients(encoder, batch, seed=0):
    encoder.zero_grad()
    torch.manual_seed(seed)
    states = encoder(batch)
    weighted_sum(states).backward()
    return {"states": states.detach()} | {name: p.grad for name, p in encoder.named_parameters()}
