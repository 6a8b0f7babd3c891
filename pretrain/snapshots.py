"""What is made from the weights as they stand: checkpoints, development scores and the final model."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import torch

from relspace.metrics.episodes import draw_episodes, episode_accuracies, neighbour_precision
from relspace.model.encoder.inference import relation_vectors
from relspace.model.folder.stored import StoredModel, save_model
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import unit
from relspace.pretrain.checkpoints import save_checkpoint
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import MOMENTS, Engine
from relspace.pretrain.inputs import JobInputs
from relspace.pretrain.run_folder import MODEL
from relspace.pretrain.settings import PretrainingJob

DEV_WAYS, DEV_EPISODES = 5, 2000
SENTENCES_FOR_CENTRE = 1024


@dataclass
class Snapshots:
    """Every rank calls each method; the first does the work."""

    job: PretrainingJob
    inputs: JobInputs
    base: StoredModel
    """The model that the run began with, without its weights."""
    engine: Engine
    ranks: Ranks
    kernel_fault: str | None = None

    def save_checkpoint(self, step: int, figures: dict[str, float]) -> None:
        model = self._model(step, figures)
        moments = {moment: self.engine.gather(moment) for moment in MOMENTS}
        keep = self.job.execution.keep_checkpoints
        self.ranks.from_main(lambda: save_checkpoint(self.job.out, step, model, moments, keep))

    def dev_scores(self, step: int) -> dict[str, float]:
        model = self._model(step, {})
        return self.ranks.from_main(lambda: self._score(model))

    def export(self, step: int, figures: dict[str, float]) -> None:
        model = self._model(step, figures)
        self.ranks.from_main(lambda: save_model(self._with_centres(model), self.job.out / MODEL))

    def _model(self, step: int, figures: dict[str, float]) -> StoredModel:
        entry: dict[str, object] = {
            "stage": "pre-training",
            "steps_done": step,
            "settings": asdict(self.job.training),
            "descriptions": self.job.descriptions.name if self.job.descriptions else None,
            "corpus": self.inputs.corpus.provenance(),
            "last_step": {
                name: round(each, 4) for name, each in figures.items() if "loss" in name or "dev" in name
            },
        }
        if self.kernel_fault:
            entry["ran_without_kernels"] = self.kernel_fault
        return replace(self.base, weights=self.engine.gather(), history=[*self.base.history, entry])

    @cached_property
    def _dev_labels(self) -> list[str]:
        return [instance.labels[0] for instance in self.inputs.dev]

    @cached_property
    def _episodes(self) -> np.ndarray:
        ways = min(DEV_WAYS, len(set(self._dev_labels)))
        return draw_episodes(self._dev_labels, ways, 1, DEV_EPISODES, seed=0)

    def _score(self, model: StoredModel) -> dict[str, float]:
        vectors = RelationModel(model, str(self.ranks.device)).encode(self.inputs.dev)
        accuracy = episode_accuracies(vectors, self._episodes).mean()
        return {
            f"dev_{self._episodes.shape[1]}way_1shot": 100 * float(accuracy),
            "dev_p_at_10": 100 * neighbour_precision(vectors, self._dev_labels),
        }

    def _with_centres(self, stored: StoredModel) -> StoredModel:
        if stored.matching:  # sentences and phrases already share one space
            return stored
        model, sentences = RelationModel(stored, str(self.ranks.device)), self.inputs.corpus.sentences
        sample = sentences[
            np.unique(np.linspace(0, len(sentences) - 1, SENTENCES_FOR_CENTRE, dtype=np.int64))
        ]
        vectors = {"sentences": relation_vectors(model.encoder, sample, model.marking)}
        if self.inputs.descriptions:
            vectors["descriptions"] = model.encode(self.inputs.descriptions.values(), hide_names=True)
        centres = {kind: torch.from_numpy(unit(each).mean(0)) for kind, each in vectors.items()}
        return replace(stored, centres=centres)
