"""Any ranks, chunks and ZeRO stage against stock transformers with the losses written out."""

import multiprocessing
from itertools import product

import pytest
import torch
from torch.nn import functional

from relspace.data.descriptions import describe
from relspace.model.encoder.building import build_encoder
from relspace.model.folder.stored import load_model
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import MOMENTS, Engine, learning_rate
from relspace.pretrain.objective import Objective
from relspace.pretrain.phrase_loss import phrase_loss
from relspace.pretrain.sampling.sampler import Sampler, Sharding
from relspace.pretrain.settings import Execution, Training
from tests.pretrain.corpora import linked_facts, make_corpus, write_facts

STEPS = 3
DESCRIPTIONS = {"r1": describe("wrote")}  # makes the cp batch odd, so that the ranks' shares differ
CASES = [
    *(("cp", stage, chunks, "fp32") for stage, chunks in product((1, 2, 3), (1, 3))),
    *(("cp", stage, chunks, "bf16") for stage, chunks in product((1, 2, 3), (1, 3))),
    ("paper", 1, 2, "fp32"),
    ("authors", 2, 2, "fp32"),
    ("mtb", 3, 2, "fp32"),
    ("phrases", 2, 2, "fp32"),
]


def settings_of(recipe, dropout=0.0):
    size = 256 if recipe == "authors" else 22
    return Training(recipe, STEPS, size, lr=1e-3, warmup_steps=1, dropout=dropout, max_length=16)


def sampler_of(corpus, stored, training, split):
    return Sampler(
        corpus, stored.vocabulary, training, DESCRIPTIONS if training.recipe == "cp" else {}, split
    )


def run_case(ranks, corpus, stored, case, dropout=0.0, resume_after=None):
    recipe, stage, chunks, precision = case
    training, execution = settings_of(recipe, dropout), Execution(stage, precision)
    sampler = sampler_of(corpus, stored, training, Sharding(ranks.rank, ranks.count, chunks))

    def engine_of(weights):
        encoder = build_encoder(stored.config, weights, masked_lm=True, dropout=dropout)
        return Engine(encoder, training, execution, ranks, chunks)

    engine, losses = engine_of(stored.weights), []
    for step in range(STEPS):
        share = sampler.batch(step)
        (masked,) = ranks.totals(sum(len(chunk.targets) for chunk in share.chunks))
        if step == resume_after:
            weights, moments = ranks.gather((engine.gather(), {m: engine.gather(m) for m in MOMENTS}))[0]
            engine = engine_of(weights)
            engine.restore_moments(moments, step)
        own = Objective(engine, training, ranks).accumulate(share, masked).tolist()
        norm = engine.step(learning_rate(training, step + 1)).item()
        losses.append([*torch.tensor(ranks.gather(own)).sum(0).tolist(), norm])
    return torch.tensor(losses), engine.gather(), engine.gather("exp_avg")


def run_rank(place, corpus, model, out):
    torch.set_num_threads(1)
    ranks, stored = Ranks.join(place), load_model(model)
    results = {case: run_case(ranks, corpus, stored, case) for case in CASES}
    for case in CASES[:12:2]:
        results["resumed", case] = run_case(ranks, corpus, stored, case, resume_after=2)
    results["dropout"] = run_case(ranks, corpus, stored, ("cp", 1, 3, "fp32"), dropout=0.3)
    if ranks.is_main:
        torch.save(results, out)


@pytest.fixture(scope="module")
def linked(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linked")
    return make_corpus([write_facts(folder / "data.jsonl", linked_facts())], model, folder / "corpus")


@pytest.fixture(scope="module", params=[1, 2], ids="{} ranks".format)
def results(request, linked, model, tmp_path_factory):
    count, folder = request.param, tmp_path_factory.mktemp("ranks")
    places = [RankPlacement(rank, count, rank, folder / "meet") for rank in range(count)]
    context = multiprocessing.get_context("spawn")
    ranks = [
        context.Process(target=run_rank, args=(place, linked, model, folder / "out")) for place in places
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        for rank in ranks:
            rank.start()
    for rank in ranks:
        rank.join(600)
        rank.kill()
    return torch.load(folder / "out") | {"ranks": count}


def pair_loss(vectors, labels, training):
    if training.recipe == "mtb":
        return functional.binary_cross_entropy_with_logits(
            (vectors[::2] * vectors[1::2]).sum(1), labels[::2].float()
        )
    if training.recipe == "authors" and len(labels) > 64:
        groups = zip(vectors.split(64), labels.split(64), strict=True)
        return torch.stack([pair_loss(*group, training) for group in groups]).mean()
    is_paper, rows = training.recipe == "paper", torch.arange(len(labels))
    scores = (
        vectors @ vectors.T if is_paper else functional.cosine_similarity(vectors[:, None], vectors, 2) / 0.05
    )
    same = labels[:, None] == labels
    negatives = scores.masked_fill(same, -torch.inf).logsumexp(1, keepdim=True)
    positive = rows[:, None] ^ 1 == rows if is_paper else same & (rows[:, None] != rows)
    return (torch.logaddexp(scores, negatives) - scores)[positive].mean()


def descend(parameters, training, losses_at):
    groups = [[p for p in parameters.values() if (p.ndim > 1) == decayed] for decayed in (True, False)]
    adam = torch.optim.AdamW(
        [{"params": groups[0], "weight_decay": 1e-5}, {"params": groups[1], "weight_decay": 0}]
    )
    history = []
    for step in range(STEPS):
        losses = losses_at(step)
        adam.zero_grad()
        sum(losses).backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        for group in adam.param_groups:
            group["lr"] = learning_rate(training, step + 1)
        adam.step()
        history.append([each.item() for each in (*losses, norm)])
    moments = {name: adam.state[p]["exp_avg"] for name, p in parameters.items()}
    return torch.tensor(history), {name: p.detach() for name, p in parameters.items()}, moments


@pytest.fixture(scope="module")
def expected(linked, model):
    from transformers import AutoModelForMaskedLM

    def train_stock(recipe):
        stock, training = AutoModelForMaskedLM.from_pretrained(model).eval(), settings_of(recipe)
        sampler = sampler_of(linked, load_model(model), training, Sharding())

        def losses_at(step):
            share = sampler.batch(step)
            (chunk,), count = share.chunks, share.rank_bounds[1]
            sentences = torch.tensor(chunk.packed.ids).split(chunk.packed.lengths.tolist())
            ids = torch.nn.utils.rnn.pad_sequence(sentences, batch_first=True)
            states = stock.bert(ids, attention_mask=ids > 0).last_hidden_state[ids > 0][chunk.packed.rows]
            masked_lm = functional.cross_entropy(stock.cls(states[2 * count :]), torch.tensor(chunk.targets))
            masked_lm *= 2 if recipe == "mtb" else 1
            vectors, labels = states[: 2 * count].view(count, -1), torch.tensor(share.labels)
            if recipe == "phrases":
                return phrase_loss(vectors, labels, torch.tensor(share.truth), training), masked_lm
            return pair_loss(vectors, labels, training), masked_lm

        return descend(dict(stock.named_parameters()), training, losses_at)

    return {recipe: train_stock(recipe) for recipe in ("cp", "paper", "authors", "mtb", "phrases")}


def assert_same_training(found, wanted, start, tolerance):
    def flat(tensors):
        # The key bias has no true gradient, and Adam turns its rounding noise into full steps.
        return torch.cat([tensors[name].flatten() for name in sorted(start) if "key.bias" not in name])

    assert found[1].keys() == wanted[1].keys()
    torch.testing.assert_close(found[0], wanted[0], rtol=tolerance, atol=0)
    assert (flat(found[2]) - flat(wanted[2])).norm() < tolerance * flat(wanted[2]).norm()
    assert (flat(found[1]) - flat(wanted[1])).norm() < 5 * tolerance * (flat(wanted[1]) - flat(start)).norm()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_losses_gradients_and_weights_equal_the_plain_ones(results, expected, model, case):
    tolerance = 1e-4 if case[3] == "fp32" else 0.04
    assert_same_training(results[case], expected[case[0]], load_model(model).weights, tolerance)


@pytest.mark.parametrize("case", CASES[:12:2], ids=str)
def test_a_restored_engine_continues_bit_for_bit(results, case):
    torch.testing.assert_close(results["resumed", case], results[case], rtol=0, atol=0)


def test_the_cached_gradient_replays_dropout(results, linked, model):
    stored, training = load_model(model), settings_of("cp", 0.3)
    encoder = build_encoder(stored.config, stored.weights, masked_lm=True, dropout=0.3).train()
    sampler = sampler_of(linked, stored, training, Sharding(chunks=3 * results["ranks"]))

    def losses_at(step):
        share, vectors, masked_lm = sampler.batch(step), [], 0
        for chunk in share.chunks:
            torch.manual_seed(chunk.dropout_seed)
            states, count = encoder(chunk.packed), len(chunk.packed.lengths)
            vectors.append(states[: 2 * count].view(count, -1))
            masked_lm += encoder.masked_lm_loss(states[2 * count :], torch.tensor(chunk.targets))
        masked = sum(len(chunk.targets) for chunk in share.chunks)
        return pair_loss(torch.cat(vectors), torch.tensor(share.labels), training), masked_lm / masked

    history, weights, moments = descend(dict(encoder.named_parameters()), training, losses_at)
    uncached = history, encoder.to_stock(weights), encoder.to_stock(moments)
    assert_same_training(results["dropout"], uncached, stored.weights, 1e-4)


def test_the_learning_rate_rises_then_falls():
    rates = [learning_rate(Training(steps=6, warmup_steps=2, lr=4), step) for step in range(1, 7)]
    assert rates == [2, 4, 4, 3, 2, 1]


def test_the_authors_adam_takes_larger_first_steps():
    plain, authors = (learning_rate(Training(name, warmup_steps=500), 1) for name in ("cp", "authors"))
    assert authors / plain == pytest.approx(0.1 / 0.001**0.5)
