"""N-way K-shot episodes: scores of a frozen encoder, and training on episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F

from relspace.data.instance import Instance
from relspace.data.labels import no_relation_label
from relspace.errors import UserError
from relspace.finetune.fewshot.reference import Space
from relspace.finetune.loop import Log, Task, train
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.recipes import Recipe
from relspace.finetune.seen import Seen
from relspace.metrics.episodes import draw_episodes, episode_accuracies, neighbour_precision
from relspace.model.devices import Precision, choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.relation_model import RelationModel

Similarity = Literal["cosine", "dot", "centred"]

EPISODIC = Recipe(name="episodic", base_lr=2e-5, warmup=0.03, weight_decay=0.01, clip=None)
EPISODES_A_STEP, DEV_EPISODES, STEPS_BETWEEN_CHECKS = 4, 4000, 1000
DOT_DROPOUT, COSINE_SCALE = 0.5, 20.0


@dataclass(frozen=True)
class Episodes:
    """Labelled sentences and the shape of the episodes to draw from them."""

    rows: Sequence[Instance]
    ways: int
    shots: int

    @classmethod
    def of(
        cls, rows: Sequence[Instance], ways: int, shots: int, no_relation: str | None = None
    ) -> "Episodes":
        """Leaves out what no episode can use: no relation, and pairs with several labels."""
        no_relation = no_relation or no_relation_label(label for each in rows for label in each.labels)
        episodes = cls(
            [each for each in rows if len(each.labels) == 1 and each.labels[0] != no_relation], ways, shots
        )
        episodes.draw(1, 0)
        return episodes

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
    """Those of the episodes that fine-tuning or episodic training has seen, by label or by a sentence."""
    stages = [entry for entry in model.history if entry["stage"] == "episodic training"]
    known = {label for entry in stages for label in entry["relations"]}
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
    torch.manual_seed(seed)
    network = TrainableEncoder(
        model, [*episodes.rows, *(dev.rows if dev else ())], choose_device(device), precision
    )
    recipe = replace(EPISODIC, lr=lr).sized(len(episodes.rows), network.width)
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

    groups = network.start_training(steps, recipe.weight_decay)
    every = min(STEPS_BETWEEN_CHECKS, -(-steps // 4))
    task = Task(network, groups, batches(), steps, losses, np.size, validate if dev else None, every)
    facts = {"stage": "episodic training", "kept_step": train(task, recipe, log, "episodes"), "steps": steps}
    facts |= {
        "ways": episodes.ways,
        "shots": episodes.shots,
        "similarity": similarity,
        "lr": recipe.lr,
        "seed": seed,
    }
    return replace(
        network.export(), history=[*model.history, facts | {"relations": sorted(set(episodes.labels))}]
    )
