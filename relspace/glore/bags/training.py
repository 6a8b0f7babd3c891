"""Fits a bag-level extractor: the sentence encoder with its attention, then the paths' part."""

import math
from dataclasses import dataclass, field, fields, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import coo_array, csgraph

from relspace.data.identity import sentence_key
from relspace.data.instance import Entity, Instance
from relspace.data.labels import no_relation_label
from relspace.errors import UserError, flag
from relspace.finetune.cnn import ConvolutionNetwork, new_cnn
from relspace.finetune.loop import Task, shuffled_batches, train
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.seen import Seen, pair_groups
from relspace.finetune.splits import fold_numbers
from relspace.glore.bags.attention import BagAttention
from relspace.glore.bags.data import Bags
from relspace.glore.bags.model import BagModel, attend, tokenized
from relspace.glore.bags.options import BagOptions
from relspace.glore.bags.paths import PathEvidence, fit_merge
from relspace.glore.bags.scores import PLAIN, BagLabels, Gold
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.packing import concatenated_ranges
from relspace.model.inputs.styling import restyle
from relspace.runtime.arguments import checked
from relspace.runtime.process import seeded

HELD_OUT_ONE_IN = 10


@dataclass(frozen=True)
class BagJob:
    encoder: StoredModel | None = None
    """None for the PCNN, which starts from nothing."""
    options: BagOptions = field(default_factory=BagOptions)
    paths: PathEncoder | None = None
    no_relation: str | None = None
    device: str | None = None
    precision: Precision = "auto"
    pipeline: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parsed the bags, and that the model will parse with."""


def labels_of(bags: Bags, no_relation: str | None = None) -> BagLabels:
    none = no_relation_label(bags.label_names, no_relation)
    if len(bags.label_names) < 2:
        raise UserError(f"training needs two labels or more, and the rows have {sorted(bags.label_names)}")
    return BagLabels(sorted(label for label in bags.label_names if label != none), none)


def _linked(bags: Bags) -> np.ndarray:
    """A number a bag, equal for bags that shared sentences or entity pairs, in either order, connect."""
    numbers: dict[str, int] = {}
    texts = [numbers.setdefault(sentence_key(each.text), len(numbers)) for each in bags.sentences]
    shared = len(bags) + np.concatenate([texts, len(numbers) + pair_groups(bags.sentences)])
    links = coo_array((np.ones(len(shared)), (np.tile(bags.owners, 2), shared)), (shared.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][: len(bags)]


def hold_out(bags: Bags, seed: int) -> tuple[Bags, Bags]:
    """Training and dev bags, which share no sentence and no entity pair. Training keeps every label."""
    groups = _linked(bags)
    if len(np.unique(groups)) < HELD_OUT_ONE_IN:
        raise UserError(
            f"without {flag('dev')}, training needs {HELD_OUT_ONE_IN} different entity pairs that shared "
            "sentences do not connect"
        )
    # A fold keeps an entity pair whole, so each group stands as one pair.
    rows = [
        Instance(name, Entity(0, len(name)), Entity(0, len(name)), labels)
        for name, labels in zip(map(str, groups.tolist()), bags.labels, strict=True)
    ]
    held = fold_numbers(rows, HELD_OUT_ONE_IN, seed) == HELD_OUT_ONE_IN - 1  # the largest groups go first
    untrained = bags.label_names - bags.only(~held).label_names
    held &= ~np.isin(groups, groups[[not untrained.isdisjoint(labels) for labels in bags.labels]])
    return bags.only(~held), bags.only(held)


def sampled_rows(starts: np.ndarray, sizes: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Each bag's rows, or `most` of them: one from each of as many equal stretches of the bag."""
    kept = np.minimum(sizes, most)
    turn, size, count = concatenated_ranges(0 * kept, kept), np.repeat(sizes, kept), np.repeat(kept, kept)
    return np.repeat(starts, kept) + random.integers(turn * size // count, (turn + 1) * size // count)


def _new_network(job: BagJob, bags: Bags, dev: Bags, outputs: int) -> ConvolutionNetwork | TrainableEncoder:
    recipe, device = job.options.recipe(job.encoder is None), choose_device(job.device)
    network: ConvolutionNetwork | TrainableEncoder
    if job.encoder is None:
        # A text with several pairs counts once, or no word would be rare enough to train the unknown word.
        texts = list({each.text: each for each in bags.sentences}.values())
        network = ConvolutionNetwork(
            restyle(new_cnn(texts, recipe, piecewise=True), "C+M", (), markers=False)
        )
    else:
        start = replace(job.encoder, vocabulary=job.encoder.vocabulary.with_max_length(recipe.window))
        rows = [*bags.sentences, *dev.sentences]
        network = TrainableEncoder(restyle(start, "C+M", ()), rows, device, job.precision)
    network.head = BagAttention(network.width, outputs)
    return network.to(device)


def _train_attention(
    job: BagJob, labels: BagLabels, bags: Bags, dev: Bags, gold: Gold, seed: int
) -> BagModel:
    """A pair is one training bag for each of its relations. The epoch with the best AUC on `dev` is kept."""
    random, columns = np.random.default_rng(seed), {name: i for i, name in enumerate(labels.outputs)}
    pairs, targets = np.array(
        [(bag, columns[label]) for bag, some in enumerate(labels.targets_of(bags)) for label in some]
    ).T
    network, most = _new_network(job, bags, dev, len(columns)), job.options.bag_size
    recipe = job.options.recipe(job.encoder is None).sized(len(pairs), network.width)
    sentences, dev_sentences = tokenized(network, bags.sentences), tokenized(network, dev.sentences)
    head, scores = network.head, []
    assert isinstance(head, BagAttention) and recipe.batch_size and recipe.epochs
    with torch.no_grad():  # else the first steps go into learning that most pairs have no relation
        head.output.bias.copy_(torch.from_numpy(np.log1p(np.bincount(targets, minlength=len(columns)))))

    def losses(batch: np.ndarray) -> dict[str, torch.Tensor]:
        sizes = bags.sizes[pairs[batch]]
        features = network.features(sentences[sampled_rows(bags.bounds[pairs[batch]], sizes, most, random)])
        wanted = torch.from_numpy(targets[batch]).to(network.device, non_blocking=True)
        return {"loss": F.cross_entropy(head.bag_logits(features, np.minimum(sizes, most), wanted), wanted)}

    def size(batch: np.ndarray) -> int:
        return int(np.minimum(bags.sizes[pairs[batch]], most).sum())

    def validate() -> float:
        scores.append(
            gold.ranking(attend(network, dev_sentences, dev.sizes)[0][:, : len(labels.relations)]).auc
        )
        return scores[-1]

    epoch = math.ceil(len(pairs) / recipe.batch_size)
    steps, batches = epoch * recipe.epochs, shuffled_batches(len(pairs), recipe.batch_size, seed)
    groups = network.start_training(steps, recipe.weight_decay or 0)
    task = Task(network, groups, batches, steps, losses, size, validate, epoch)
    kept = train(task, replace(recipe.optimization(), decay=True), title="bags")
    facts = {"bags": len(bags), "sentences": len(sentences), "dev_bags": len(dev), "seed": seed}
    training = facts | {"kept_epoch": kept // epoch, "dev_auc_by_epoch": scores}
    settings = recipe.facts() | {"bag_size": most}
    training["settings"] = {each.name: settings[each.name] for each in fields(BagOptions)}
    encoder = network.export()
    encoder = replace(encoder, history=[*encoder.history, {"stage": "bag-level training", **training}])
    earlier = Seen.among(job.encoder.head_weights) if job.encoder else None
    seen = Seen.of(bags.sentences, dev.sentences, earlier)
    return BagModel(encoder, head.state_dict(), labels, seen, training, job.device)


def train_bags(job: BagJob, bags: Bags, dev: Bags, seed: int = 42) -> BagModel:
    """`dev` chooses the epoch. It also fits the merge, as both scores overfit the training bags."""
    labels, paths, device = labels_of(bags, job.no_relation), None, choose_device(job.device)
    checked("precision", job.precision, Precision)
    gold = labels.gold(dev, what="dev pair")
    if job.paths:  # first, as it is quick and may be refused
        with seeded(seed, device):
            paths = PathEvidence(job.paths, len(labels.outputs)).to(device)
            paths.fit_classifier(labels, bags, dev, seed)
    with seeded(seed, device):
        model = _train_attention(job, labels, bags, dev, gold, seed)
    model.pipeline = job.pipeline
    if paths:
        sums = paths.sums(dev)[:, : len(labels.relations)]
        paths.merge = fit_merge(model.score(dev).systems[PLAIN], sums, gold.true, seed)
        model.paths, model.training = paths, model.training | {"merge": paths.merge.facts()}
    return model
