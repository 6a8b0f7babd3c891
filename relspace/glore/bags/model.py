"""A trained bag-level extractor, and its folder."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file

from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.finetune import cnn
from relspace.finetune.network import EncoderNetwork, Network
from relspace.finetune.recipes import CNN_MODEL_TYPE
from relspace.finetune.seen import Seen
from relspace.glore.bags.attention import BagAttention, bag_probabilities
from relspace.glore.bags.data import Bags
from relspace.glore.bags.paths import PathEvidence
from relspace.glore.bags.scores import MERGED, PLAIN, BagLabels, BagScores, Fact
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.folders import BAG_MODEL
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.metrics.ranking import Ranking
from relspace.model.devices import choose_device
from relspace.model.encoder.building import build_encoder
from relspace.model.folder.source import MODEL
from relspace.model.folder.stored import StoredModel, load_model, save_model, save_tensors
from relspace.model.inputs.packing import bounds_of
from relspace.model.inputs.tokenizing import Tokenized
from relspace.model.relation_model import Sentence, as_instances
from relspace.runtime.process import seeded
from relspace.runtime.result import Result

WEIGHTS, SENTENCE_ENCODER, PATH_ENCODER = "bags.safetensors", "sentences", "paths"
AT_ONCE = 400


def tokenized(network: Network, instances: Sequence[Instance]) -> Tokenized:
    """In parts, since tokenising takes over a hundred bytes a word until it is done."""
    parts = [network.tokenize(instances[i : i + AT_ONCE]) for i in range(0, len(instances), AT_ONCE)]
    firsts = bounds_of(np.array([len(part.tokens) for part in parts]))
    cuts = [part.cuts + first for part, first in zip(parts, firsts, strict=False)]
    return Tokenized(np.concatenate([part.tokens for part in parts]), np.concatenate(cuts))


@torch.no_grad()
def attend(network: Network, sentences: Tokenized, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bag's probabilities and each sentence's attention. No sentence's vector is kept."""
    if isinstance(network, cnn.ConvolutionNetwork) and network.device.type == "cpu":
        # It gains nothing from like lengths, and much from a batch in which words repeat.
        outputs = torch.cat([network(sentences[i : i + AT_ONCE]) for i in range(0, len(sentences), AT_ONCE)])
    else:
        outputs = network.in_batches(network, sentences)
    logits, attention = outputs.chunk(2, dim=1)
    return bag_probabilities(logits, attention, sizes).numpy(), attention.numpy()


class BagModel:
    """Scores every relation for every ordered entity pair, from all the pair's sentences. Runs in fp32."""

    report: Result | None = None
    """The scores, if `train_bag_model` has just made it."""

    def __init__(
        self,
        encoder: StoredModel,
        attention: dict[str, torch.Tensor],
        labels: BagLabels,
        seen: Seen,
        training: dict[str, Any],
        device: str | None = None,
    ) -> None:
        self._encoder, self.labels, self.seen, self.training = encoder, labels, seen, training
        self.device = choose_device(device)
        self.network: Network
        if encoder.config.get("model_type") == CNN_MODEL_TYPE:
            self.network = cnn.ConvolutionNetwork(encoder)
        else:
            tokenizer, marking = encoder.vocabulary.tokenizer, encoder.vocabulary.marking
            self.network = EncoderNetwork(build_encoder(encoder.config, encoder.weights), tokenizer, marking)
        self.network.head = BagAttention(self.network.width, len(labels.outputs))
        self.network.head.load_state_dict(attention)
        self.network.to(self.device).eval().requires_grad_(False)
        self.paths: PathEvidence | None = None
        self.pipeline = DEFAULT_PIPELINE
        """The spaCy pipeline that parses for `paths`."""

    def rank(self, sentences: Iterable[Sentence] | Bags, count: int | None = 100) -> list[Fact]:
        """The `count` best facts, or all. Labels are not read."""
        return self.score(sentences).best(count)

    def evaluate(self, sentences: Iterable[Sentence] | Bags) -> dict[str, Ranking]:
        """Of labelled sentences: the ranking without the paths and, if the model has them, with."""
        scores = self.score(sentences)
        return scores.rankings(self.labels.gold(scores.bags))

    def score(self, sentences: Iterable[Sentence] | Bags) -> BagScores:
        if isinstance(sentences, Bags):
            bags = sentences
        else:
            bags = Bags.of(as_instances(sentences), bool(self.paths), self.pipeline)
        if not len(bags):
            raise UserError("there is no sentence to score")
        relations = self.labels.relations
        probabilities, attention = attend(self.network, tokenized(self.network, bags.sentences), bags.sizes)
        systems = {PLAIN: probabilities[:, : len(relations)]}
        if self.paths:
            systems[MERGED] = self.paths.merge.scores(
                systems[PLAIN], self.paths.sums(bags)[:, : len(relations)]
            )
        return BagScores(bags, relations, systems, attention)

    def overlap(self, sentences: Sequence[Instance]) -> dict[str, int | None]:
        """How many share each thing with training. Counted pairs are None if no path encoder lists any."""
        counted = self.paths.encoder.counted(sentences) if self.paths else None
        return {
            **self.seen.overlap(sentences),
            "counted_entity_pair": None if counted is None else int(counted.sum()),
        }

    def save(self, folder: str | Path) -> None:
        """`folder` must be new or empty. It holds all that the model needs."""
        tensors = self.network.head.state_dict(prefix="attention.") | self.seen.tensors()
        fields = {"labels": asdict(self.labels), "paths": bool(self.paths), "spacy": self.pipeline}
        with BAG_MODEL.saving(folder, fields | {"training": self.training}) as partial:
            save_model(self._encoder, partial / SENTENCE_ENCODER)
            if self.paths:
                self.paths.encoder.save(partial / PATH_ENCODER)
                tensors |= self.paths.state_dict(prefix="paths.")
            save_tensors({name: each.cpu() for name, each in tensors.items()}, partial / WEIGHTS)

    @classmethod
    def load(cls, folder: str | Path, device: str | None = None) -> Self:
        folder = Path(folder)
        with BAG_MODEL.loading(folder) as manifest, seeded():
            if not MODEL.describes(folder / SENTENCE_ENCODER):  # which would be taken for a hub name
                raise ValueError(f"{SENTENCE_ENCODER}/ is no model folder")
            encoder = load_model(folder / SENTENCE_ENCODER)
            tensors, labels = load_file(folder / WEIGHTS), BagLabels(**manifest["labels"])
            if (seen := Seen.among(tensors)) is None:
                raise KeyError("seen")
            model = cls(encoder, _under("attention.", tensors), labels, seen, manifest["training"], device)
            model.pipeline = manifest["spacy"]
            if manifest["paths"]:
                model.paths = PathEvidence(
                    PathEncoder.load(folder / PATH_ENCODER, device), len(labels.outputs)
                )
                model.paths.load_state_dict(_under("paths.", tensors))
                model.paths.to(model.device)
        return model


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}
