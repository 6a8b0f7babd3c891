"""The phrases recipe's loss. A reversed pair costs no second pass, since the marking is mirrored."""

import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels.contrastive import contrastive_loss
from relspace.pretrain.sampling.phrases import NOT_STATED, STATED
from relspace.pretrain.settings import Training


def phrase_loss(vectors: Tensor, classes: Tensor, truth: Tensor, training: Training) -> Tensor:
    """`vectors` are the sentences' and then the phrases'. The rest is as in `PhraseBatch`."""
    bar = training.method.bar
    assert bar
    sentences, phrases = vectors.split([len(truth) // 2, truth.shape[1]])
    both_ways = torch.cat([sentences, sentences.roll(vectors.shape[1] // 2, 1)])
    cosines = functional.normalize(both_ways.float()) @ functional.normalize(phrases.float()).T
    logits = (cosines - bar) * training.scale
    by_sentence = _past_the_bar(logits, truth, 1).sum() / len(sentences)
    by_phrase = _past_the_bar(logits, truth, 0).mean()
    return by_sentence + by_phrase + contrastive_loss(both_ways, classes, 1 / training.scale)


def _past_the_bar(logits: Tensor, truth: Tensor, dim: int) -> Tensor:
    """Small when all that is stated lies above 0 and the rest below: two softmaxes against the bar."""
    below, above = (
        functional.softplus((-sign * logits).masked_fill(truth != sign, -1e4).logsumexp(dim))
        for sign in (NOT_STATED, STATED)
    )
    return below + above
