"""N-way K-shot episodes: scores of a frozen encoder, and training on episodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F

from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.finetune.fewshot.reference import Space
from relspace.finetune.loop import Log, Task, train
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.recipes import BASE_WIDTH, Optimization
from relspace.finetune.seen import Seen
from relspace.metrics.episodes import draw_episodes, episode_accuracies, neighbour_precision
from relspace.metrics.report import Report
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.relation_model import RelationModel
from relspace.runtime.process import seeded

Similarity = Literal["cosine", "dot", "centred"]

BASE_LR, WARMUP, WEIGHT_DECAY = 2e-5, 0.03, 0.01
EPISODES_A_STEP, DEV_EPISODES, STEPS_BETWEEN_CHECKS = 4, 4000, 1000
DOT_DROPOUT, COSINE_SCALE = 0.5, 20.0
LEFT_OUT = {
    "several_labels": "with several labels",
    "no_relation": "with no relation",
    "rare_relation": "of relations with too few sentences for an episode",
}


@dataclass(frozen=True)
class Episodes:
    """Labelled sentences and the shape of the episodes to draw from them."""

    rows: Sequence[Instance]
    ways: int
    shots: int
    left_out: dict[str, int] = field(default_factory=dict)
    """The rows that no episode can use, by the keys of LEFT_OUT."""

    @classmethod
    def of(cls, rows: Sequence[Instance], ways: int, shots: int, no_relation: str | None) -> "Episodes":
        single = [each for each in rows if len(each.labels) == 1]
        related = [each for each in single if each.labels[0] != no_relation]
        cls(related, ways, shots).draw(1, 0)  # refuses too few relations
        sizes = Counter(each.labels for each in related)
        usable = [each for each in related if sizes[each.labels] > shots]
        counts = len(rows) - len(single), len(single) - len(related), len(related) - len(usable)
        return cls(usable, ways, shots, dict(zip(LEFT_OUT, counts, strict=True)))

    def describe_left_out(self) -> str:
        return ", ".join(f"{count:,} {LEFT_OUT[why]}" for why, count in self.left_out.items() if count)

    @property
    def labels(self) -> list[str]:
        return [each.labels[0] for each in self.rows]

    def draw(self, number: int, seed: int) -> np.ndarray:
        return draw_episodes(self.labels, self.ways, self.shots, number, seed)

    def check_described(self, descriptions: dict[str, Instance]) -> None:
        if missing := sorted(set(self.labels) - set(descriptions)):
            raise UserError(
                f"the descriptions lack {len(missing)} of the data's relations, such as {missing[0]!r}"
            )


def trained_relations(model: StoredModel, episodes: Episodes) -> list[str]:
    """Those of the episodes that the model was trained on, as far as its labels or sentences tell."""
    stages = [entry for entry in model.history if entry["stage"] == "episodic training"]
    known = {label for entry in stages for label in entry["relations"]}
    known.update(label for entry in model.history for label in entry.get("trained_labels", ()))
    known.update((model.head or {}).get("labels", ()))
    if seen := Seen.among(model.head_weights):  # Wiki80 has FewRel's sentences under other labels
        known.update(compress(episodes.labels, seen.has_seen_sentence(episodes.rows)))
    return sorted(known & set(episodes.labels))


def frozen_accuracies(
    model: RelationModel,
    centres: dict[str, torch.Tensor],
    episodes: Episodes,
    drawn: np.ndarray,
    descriptions: dict[str, Instance],
    centre: bool = False,
    neighbours: int | None = None,
) -> tuple[dict[str, np.ndarray], float | None]:
    """Each episode's accuracy under each way of scoring it, and the precision of the nearest rows."""
    used = np.arange(len(episodes.rows)) if neighbours else np.unique(drawn)
    vectors, drawn = model.encode(episodes.rows[row] for row in used.tolist()), np.searchsorted(used, drawn)
    found = {}
    if episodes.shots:
        found = {
            "cosine": episode_accuracies(vectors, drawn),
            "dot": episode_accuracies(vectors, drawn, "dot"),
        }
    if centre or descriptions:
        space = Space(model, centres)
        centred = space.sentences(vectors)
        if episodes.shots:
            found["centred"] = episode_accuracies(centred, drawn)
    if descriptions:
        names, numbers = np.unique(np.array(episodes.labels)[used], return_inverse=True)
        described = space.descriptions([descriptions[name] for name in names])[numbers]
        found["zero-shot"] = episode_accuracies(centred, drawn[:, :, -1:], described=described)
        if episodes.shots:
            found["with descriptions"] = episode_accuracies(centred, drawn, described=described)
    if not neighbours:
        return found, None
    return found, 100 * neighbour_precision(centred if centre else vectors, episodes.labels, neighbours)


def score_episodes(
    model: RelationModel,
    stored: StoredModel,
    episodes: Episodes,
    drawn: np.ndarray,
    descriptions: dict[str, Instance],
    similarity: Similarity,
    neighbours: int | None,
) -> Report:
    centre = similarity == "centred"
    found, precision = frozen_accuracies(
        model, stored.centres, episodes, drawn, descriptions, centre, neighbours
    )
    chosen = "zero-shot" if not episodes.shots else "with descriptions" if descriptions else similarity
    score, margin = float(100 * found[chosen].mean()), float(196 * found[chosen].std() / len(drawn) ** 0.5)
    return {
        "metric": f"{episodes.ways}-way {episodes.shots}-shot accuracy, {chosen}",
        "score": score,
        "interval": [max(0.0, score - margin), min(100.0, score + margin)],
        "episodes": len(drawn),
        "instances": len(episodes.rows),
        "left_out": episodes.left_out,
        "accuracies": {name: float(100 * each.mean()) for name, each in found.items()},
        "trained_relations": trained_relations(stored, episodes),
    } | ({"neighbours": neighbours, "neighbour_precision": precision} if neighbours else {})


def train_on_episodes(
    model: StoredModel,
    episodes: Episodes,
    dev: Episodes | None,
    steps: int,
    lr: float | None,
    similarity: Similarity,
    seed: int,
    device: str | None = None,
    precision: Precision = "auto",
    log: Log | None = None,
) -> StoredModel:
    """Prototypical training. With `dot` it is that of Peng et al., dropout included."""
    place = choose_device(device)
    with seeded():
        network = TrainableEncoder(model, [*episodes.rows, *(dev.rows if dev else ())], place, precision)
    settings = Optimization(lr or BASE_LR * BASE_WIDTH / network.width, warmup=WARMUP, clip=None)
    sentences = network.tokenize(episodes.rows)
    answers = torch.arange(episodes.ways, device=network.device).repeat(EPISODES_A_STEP)

    def batches() -> Iterator[np.ndarray]:
        for block in count():
            yield from np.split(episodes.draw(100 * EPISODES_A_STEP, seed + 1 + block * 2**32), 100)

    def losses(drawn: np.ndarray) -> dict[str, torch.Tensor]:
        vectors = network(sentences[drawn.ravel()]).view(*drawn.shape, -1)
        vectors = F.dropout(vectors, DOT_DROPOUT) if similarity == "dot" else vectors
        prototypes, queries = vectors[:, :, :-1].mean(2), vectors[:, :, -1]
        if similarity != "dot":
            prototypes, queries = F.normalize(prototypes, dim=2), COSINE_SCALE * F.normalize(queries, dim=2)
        return {"loss": F.cross_entropy((queries @ prototypes.mT).flatten(0, 1), answers)}

    def validate() -> float:
        assert dev is not None
        vectors = network.in_batches(network, network.tokenize(dev.rows)).numpy()
        drawn = dev.draw(DEV_EPISODES, seed)
        return float(
            100 * episode_accuracies(vectors, drawn, "dot" if similarity == "dot" else "cosine").mean()
        )

    groups = network.start_training(steps, WEIGHT_DECAY)
    every = min(STEPS_BETWEEN_CHECKS, -(-steps // 4))
    task = Task(network, groups, batches(), steps, losses, np.size, validate if dev else None, every)
    with seeded(seed, place):
        kept_step = train(task, settings, log, "episodes")
    facts = {
        "stage": "episodic training",
        "kept_step": kept_step,
        "steps": steps,
        "ways": episodes.ways,
        "shots": episodes.shots,
        "similarity": similarity,
        "lr": settings.lr,
        "seed": seed,
    }
    return replace(
        network.export(), history=[*model.history, facts | {"relations": sorted(set(episodes.labels))}]
    )
