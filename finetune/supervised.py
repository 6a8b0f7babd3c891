"""Fits a classifier to labelled sentences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.data.labels import OFF, no_relation_label
from relspace.errors import UserError, flag
from relspace.finetune.classifier import with_head
from relspace.finetune.cnn import ConvolutionNetwork, new_cnn
from relspace.finetune.decision import Decision
from relspace.finetune.direction import DirectionTraining, symmetric_labels
from relspace.finetune.fewshot.prototypes import fit_prototypes, start_at_class_means
from relspace.finetune.heads import HEADS, ClassMeansHead, Head
from relspace.finetune.loop import Log, Task, shuffled_batches, train
from relspace.finetune.losses import LOSSES
from relspace.finetune.network import Network, TrainableEncoder
from relspace.finetune.rationale.training import RationaleTraining
from relspace.finetune.recipes import LossName, Recipe
from relspace.finetune.seen import Seen
from relspace.finetune.splits import fold_numbers, merge_repeats, per_label_subset, split_off
from relspace.metrics.classification import Metric, MetricKind, check_comparable, no_relation_alias
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.forms import FORMS, FormName
from relspace.model.inputs.styling import check_typed, restyle
from relspace.model.inputs.tokenizing import Tokenized
from relspace.runtime.arguments import checked
from relspace.runtime.process import seeded

HELD_OUT_ONE_IN = 10
ROWS_FOR_A_MEAN = 128
# The threshold with the best F1 is half of that F1, so it lies well below one half.
UNTUNED_THRESHOLD = 0.3
SIDE_LOSS_WEIGHT = 0.1

Forward = Callable[[Tokenized, np.ndarray], tuple[torch.Tensor, dict[str, torch.Tensor]]]
"""From the training sentences and a batch's row numbers to its logits, and any losses of the head's own."""


@dataclass(frozen=True)
class Job:
    """All of a fit but its training rows and its seed."""

    model: StoredModel | None
    """None for the CNN, which starts from nothing."""
    recipe: Recipe
    dev: Sequence[Instance] = ()
    descriptions: dict[str, Instance] = field(default_factory=dict)
    no_relation: str | None = None
    metric: MetricKind | None = None
    device: str | None = None
    precision: Precision = "auto"

    def marked(self, marking: FormName) -> "Job":
        return replace(self, recipe=replace(self.recipe, marking=marking))


def check_job(job: Job, rows: Sequence[Instance], test: Sequence[Instance] = ()) -> None:
    """Refuses what would stop a fit or its scoring, before anything is trained or written."""
    recipe = job.recipe
    choose_device(job.device)
    checked("precision", job.precision, Precision)
    checked("metric", job.metric, MetricKind | None)
    if recipe.none_share is not None and recipe.recipe != "prototypes":
        raise UserError(f"{flag('none_share')} needs {flag('recipe', 'prototypes')}")
    decision = _first_decision(job, rows)
    for held_out in (job.dev, test):
        check_comparable({label for each in held_out for label in each.labels}, set(decision.labels))
    if FORMS[recipe.form].typed:
        if recipe.head == "rationale":
            marking = flag("marking", recipe.form)
            raise UserError(
                f"the rationale graph predicts the types, so it takes no {marking}, which shows them"
            )
        check_typed([*rows, *job.dev, *test], recipe.form)
    if job.descriptions and (
        not job.model or recipe.head != "class-means" or recipe.marking not in ("C+M", "OnlyC")
    ):
        needs = "an encoder, the class-means head and the marking C+M or OnlyC"
        raise UserError(f"{flag('descriptions')} needs {needs}")
    if job.model:
        own, form = job.model.vocabulary.with_max_length(recipe.window).marking, FORMS[recipe.form]
        alike = own == own.mirror() and form.markers == "tokens" and form.mention != "type"
        if alike and recipe.head in ("pooler", "rbert-no-ent"):
            raise UserError(
                f"this encoder marks head and tail alike, so the head {recipe.head}, which reads neither, "
                f"cannot tell their order; add {flag('marking', 'punct')}"
            )


def choose_loss(recipe: Recipe, rows: Sequence[Instance]) -> LossName:
    return recipe.loss or ("multi-label" if any(len(each.labels) > 1 for each in rows) else "cross-entropy")


def with_labels_of(rows: Sequence[Instance], others: Sequence[Instance], given: str | None) -> list[Instance]:
    """`others`, with no relation under the name that `rows` have for it."""
    found, wanted = ({label for each in part for label in each.labels} for part in (others, rows))
    alias = no_relation_alias(found, wanted | {given or ""}, given)
    return [replace(each, labels=tuple(alias.get(label, label) for label in each.labels)) for each in others]


def fit(
    job: Job, rows: Sequence[Instance], seed: int, log: Log | None = None, title: str = "finetune"
) -> StoredModel:
    """A model with a head. The last entry of its history describes this fit."""
    with seeded(seed, choose_device(job.device)):
        return _fit(job, rows, seed, log, title)


def _fit(job: Job, rows: Sequence[Instance], seed: int, log: Log | None, title: str) -> StoredModel:
    recipe, dev = job.recipe, with_labels_of(rows, job.dev, job.no_relation)
    head_name = recipe.head or "class-means"
    rows = per_label_subset(rows, seed, recipe.fraction) if recipe.fraction < 1 else rows
    decision = _first_decision(job, rows)
    if decision.loss == "multi-label":
        rows, dev = merge_repeats(rows, decision.no_relation), merge_repeats(dev, decision.no_relation)
    if decision.loss == "confidence" and not dev:  # its threshold needs rows that it has not learnt
        rows, dev = split_off(rows, fold_numbers(rows, HELD_OUT_ONE_IN, seed) == 0)
    decision = replace(decision, symmetric=symmetric_labels(rows, decision))
    start = _marked_model(job, rows)
    facts = {"stage": "fine-tuning", "sentences": len(rows), "dev_sentences": len(dev), "seed": seed}

    head: Head
    if recipe.recipe == "prototypes":
        model = start
        head, decision = fit_prototypes(
            start, rows, dev, job.descriptions, decision, recipe.none_share or 0, job.device
        )
    else:
        device = choose_device(job.device)
        network: ConvolutionNetwork | TrainableEncoder
        if job.model is None:
            network = ConvolutionNetwork(start).to(device)
        else:
            network = TrainableEncoder(
                start, [*rows, *dev, *job.descriptions.values()], device, job.precision
            )
        recipe = replace(recipe.sized(len(rows), network.width), loss=decision.loss)
        forward: Forward = partial(_plain_forward, network)
        if recipe.head == "rationale":
            assert isinstance(network, TrainableEncoder)
            rationale = RationaleTraining(network, start, recipe, decision, rows)
            network.head, forward, facts = rationale.head, rationale.forward, facts | rationale.facts
        else:
            network.head = HEADS[head_name](network.width, len(decision.outputs)).to(device)
            forward = _with_direction(network, recipe, decision, rows, seed) or forward
        _start_head(network, decision, rows, job.descriptions, seed)
        labels = [each.labels for each in (*rows, *dev)]
        metric = Metric.for_labels(labels, decision.no_relation or job.no_relation, job.metric)
        decision, outcome = _learn(network, forward, recipe, decision, metric, rows, dev, seed, log, title)
        model, head, facts = network.export(), network.head, facts | outcome
    model = replace(model, history=[*model.history, facts | {"recipe": recipe.facts()}])
    earlier = Seen.among(job.model.head_weights) if job.model else None
    return with_head(model, head_name, head, decision, Seen.of(rows, dev, earlier))


def _first_decision(job: Job, rows: Sequence[Instance]) -> Decision:
    found, prototypes = {label for each in rows for label in each.labels}, job.recipe.recipe == "prototypes"
    if rows and job.descriptions and found.isdisjoint(job.descriptions) and not prototypes:
        raise UserError(f"the descriptions have none of the data's labels, such as {min(found)!r}")
    labels = sorted(found | set(job.descriptions) if prototypes else found)
    if prototypes and job.no_relation not in (None, OFF):  # the answer needs no example
        return Decision(labels, job.no_relation)
    no_relation = no_relation_label(labels, job.no_relation)
    if prototypes:
        return Decision(labels, no_relation)
    loss = choose_loss(job.recipe, rows)
    decision = Decision(
        labels, no_relation, loss, UNTUNED_THRESHOLD if loss != "cross-entropy" and no_relation else 0.0
    )
    if len(labels) < 2:
        advice = f"add others, or use {flag('recipe', 'prototypes')}"
        raise UserError(f"every training row has the label {labels[0]!r}; {advice}")
    if loss == "confidence" and (no_relation is None or len(decision.outputs) < 2):
        needs = f"two relations and a no-relation label (see {flag('no_relation')})"
        raise UserError(f"{flag('loss', 'confidence')} needs {needs}")
    return decision


def _marked_model(job: Job, rows: Sequence[Instance]) -> StoredModel:
    recipe = job.recipe
    model = job.model or new_cnn(rows, recipe)
    model = replace(model, vocabulary=model.vocabulary.with_max_length(recipe.window))
    switches = {"end_token": not recipe.omit_end_token, "word_spaces": not recipe.omit_word_spaces}
    return restyle(model, recipe.form, rows, markers=job.model is not None, **switches)


def _plain_forward(
    network: Network, sentences: Tokenized, batch: np.ndarray
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    return network(sentences[batch]), {}


def _with_direction(
    network: Network, recipe: Recipe, decision: Decision, rows: Sequence[Instance], seed: int
) -> Forward | None:
    """The papers' recipes stay as published."""
    if recipe.recipe != "default" or FORMS[recipe.form].markers == "none":
        return None
    mirrored = network.marking.mirrored and recipe.head in ("class-means", "linear", "mlp")
    direction = DirectionTraining(network, decision, rows, mirrored, seed)
    return direction.forward if direction.has_rows else None


def _start_head(
    network: Network,
    decision: Decision,
    rows: Sequence[Instance],
    descriptions: dict[str, Instance],
    seed: int,
) -> None:
    head = network.head
    network.eval()
    if isinstance(head, ClassMeansHead):
        start_at_class_means(
            network, head, per_label_subset(rows, seed, most=ROWS_FOR_A_MEAN), descriptions, decision
        )
    elif decision.loss == "multi-label":  # sigmoids that start at one half spend their first epochs falling
        shares = torch.from_numpy(decision.targets([each.labels for each in rows]).mean(0))
        head.get_parameter("output.bias").data.copy_(shares.logit(1e-4))


def _learn(
    network: Network,
    forward: Forward,
    recipe: Recipe,
    decision: Decision,
    metric: Metric,
    rows: Sequence[Instance],
    dev: Sequence[Instance],
    seed: int,
    log: Log | None,
    title: str,
) -> tuple[Decision, dict[str, object]]:
    assert recipe.batch_size and recipe.epochs is not None
    sentences, targets = network.tokenize(rows), decision.targets([each.labels for each in rows])
    dev_sentences, gold = network.tokenize(dev), [each.labels for each in dev]
    best: list[tuple[float, torch.Tensor, Decision]] = []

    def losses(batch: np.ndarray) -> dict[str, torch.Tensor]:
        wanted = torch.from_numpy(targets[batch]).float().to(network.device, non_blocking=True)
        logits, others = forward(sentences, batch)
        loss = LOSSES[decision.loss](logits, wanted)
        if not others:
            return {"loss": loss}
        weight = SIDE_LOSS_WEIGHT if recipe.head == "rationale" else 1
        return {"loss": loss + weight * sum(others.values()), "relation_loss": loss, **others}

    def validate() -> float:
        logits = network.in_batches(network, dev_sentences)
        tuned = decision.with_best_threshold(logits, gold, metric)
        score = metric.score(gold, tuned.answers(logits))
        if not best or score >= best[0][0]:
            best[:] = [(score, logits, tuned)]
        return score

    epoch = math.ceil(len(rows) / recipe.batch_size)
    steps = epoch * recipe.epochs
    groups = network.start_training(steps, recipe.weight_decay or 0)
    batches = shuffled_batches(len(rows), recipe.batch_size, seed)
    task = Task(network, groups, batches, steps, losses, len, validate if dev else None, epoch)
    facts: dict[str, object] = {"kept_epoch": train(task, recipe.optimization(), log, title) // epoch}
    if not dev:
        return decision, facts
    if not best:
        validate()
    score, logits, tuned = best[0]
    return tuned.with_best_temperature(logits, gold), facts | {"metric": metric.name, "dev_score": score}
