"""A trained completion model: its answers, its scores and its folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import torch
from safetensors.numpy import load_file
from torch import Tensor
from torch.nn import functional

from relspace.data.facts import plain_name
from relspace.data.files import quote
from relspace.errors import UserError, check_positive
from relspace.glore.completion.data import (
    PARTS,
    among,
    numbered,
    unordered_pairs,
    vocabulary,
)
from relspace.glore.completion.network import ROLES, query_vectors
from relspace.glore.completion.ranking import (
    Figures,
    by_frequency,
    by_mention,
    figures,
    filtered_ranks,
    known_objects,
)
from relspace.glore.completion.settings import ScorerName
from relspace.glore.folders import COMPLETION_MODEL
from relspace.kernels.products import linear
from relspace.model.devices import choose_device
from relspace.model.folder.stored import save_tensors

if TYPE_CHECKING:
    from relspace.glore.encoder.model import PathEncoder

ARRAYS, NAMES = "completion.safetensors", "names.json"
ROWS_AT_ONCE = 2**16
REFLEXIVE_SHARE = 0.05
"""An entity ranks last as its own answer, unless more of the relation's training facts are of that kind."""
LAST = -1e30


class Suggestion(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float
    """The softmax over the entities that are not known answers."""


@dataclass(frozen=True, eq=False)
class CompletionModel:
    scorer: ScorerName
    entities: pa.Array
    relations: pa.Array
    entity_vectors: Tensor
    relation_vectors: Tensor
    facts: dict[str, np.ndarray]
    """By part, rows of head, relation and tail, as positions in `entities` and `relations`."""
    mentioned: np.ndarray
    """The `unordered_pairs` of the text."""
    details: dict[str, Any]
    """How it was trained, and what it scored."""
    encoder: "PathEncoder | None" = None
    """The path encoder that was trained for it, if any. It is saved for other uses: queries need none."""

    @classmethod
    def load(cls, folder: Path | str, device: str | None = None) -> Self:
        folder, where = Path(folder), choose_device(device)
        with COMPLETION_MODEL.loading(folder) as details:
            arrays, names = load_file(folder / ARRAYS), orjson.loads((folder / NAMES).read_bytes())
            scorer, width = details.pop("scorer"), arrays["entities"].shape[1]
            for kind, roles in ("entities", 1), ("relations", len(ROLES[scorer])):
                if arrays[kind].shape != (len(names[kind]), roles * width):
                    raise ValueError(f"the {kind} do not match their vectors")
            return cls(
                scorer,
                pa.array(names["entities"], pa.large_string()),
                pa.array(names["relations"], pa.large_string()),
                torch.from_numpy(arrays["entities"]).to(where),
                torch.from_numpy(arrays["relations"]).to(where),
                {part: arrays[part] for part in PARTS},
                arrays["mentioned"],
                details,
            )

    def save(self, folder: Path | str) -> None:
        """Into a new or empty folder. The parts are also written as files of facts, for other commands."""
        with COMPLETION_MODEL.saving(folder, {"scorer": self.scorer, **self.details}) as partial:
            vectors = {"entities": self.entity_vectors, "relations": self.relation_vectors}
            arrays = {**vectors, **self.facts, "mentioned": self.mentioned}
            save_tensors(
                {name: torch.as_tensor(each).cpu() for name, each in arrays.items()}, partial / ARRAYS
            )
            names = {"entities": self.entities.to_pylist(), "relations": self.relations.to_pylist()}
            (partial / NAMES).write_bytes(orjson.dumps(names))
            entities, relations = names.values()
            for part, rows in ((part, rows) for part, rows in self.facts.items() if len(rows)):
                with (partial / f"{part}.jsonl").open("wb") as file:
                    for start in range(0, len(rows), ROWS_AT_ONCE):
                        file.writelines(
                            orjson.dumps({"head": entities[s], "relation": relations[r], "tail": entities[o]})
                            + b"\n"
                            for s, r, o in rows[start : start + ROWS_AT_ONCE].tolist()
                        )
            if self.encoder:
                self.encoder.save(partial / "encoder")

    @cached_property
    def _known(self) -> np.ndarray:
        return np.concatenate(list(self.facts.values()))

    @cached_property
    def _reflexive(self) -> np.ndarray:
        heads, relations, tails = self.facts["train"].T
        loops, totals = (np.bincount(relations, each, len(self.relations)) for each in (heads == tails, None))
        return loops > REFLEXIVE_SHARE * totals

    def scores(self, given: np.ndarray, relations: np.ndarray, wanted: str = "object") -> Tensor:
        """For each given entity and relation, by position, every entity's score as the `wanted` end."""
        ends = self.entity_vectors[given][None]
        queries = query_vectors(self.scorer, ends, self.relation_vectors[relations], [wanted])
        scores = linear(queries[0], self.entity_vectors)
        # DistMult finds each entity most like itself, which in most relations is never the answer.
        rows = np.flatnonzero(~self._reflexive[relations])
        scores[rows, given[rows]] = LAST
        return scores

    def suggest(
        self, *, relation: str, head: str | None = None, tail: str | None = None, k: int = 10
    ) -> list[Suggestion]:
        """The best new answers to (head, relation, ?) or (?, relation, tail)."""
        check_positive(k=k)
        if (head is None) == (tail is None):
            raise UserError("give either the head or the tail; the other is suggested")
        given_end, wanted_end, wanted = (0, 2, "object") if tail is None else (2, 0, "subject")
        given = _position(self.entities, head if tail is None else tail, "entity")
        number = _position(self.relations, relation, "relation")
        if number not in self.facts["train"][:, 1]:
            raise UserError(f"no training fact has the relation {quote(relation)}")
        scores = self.scores(np.array([given]), np.array([number]), wanted)[0]
        known = self._known[(self._known[:, given_end] == given) & (self._known[:, 1] == number), wanted_end]
        scores[known] = -torch.inf
        best = scores.topk(min(k, int((scores > LAST).sum()))).indices
        name, label = self.entities[given].as_py(), self.relations[number].as_py()
        answers = self.entities.take(best.cpu().numpy()).to_pylist()
        return [
            Suggestion(name, label, answer, share) if tail is None else Suggestion(answer, label, name, share)
            for answer, share in zip(answers, scores.softmax(0)[best].tolist(), strict=True)
        ]

    def report(self, facts: np.ndarray) -> dict[str, Figures]:
        """The figures of held-out facts, given by position, on the queries (head, relation, ?)."""
        known = known_objects(np.concatenate([self._known, facts]))
        ranks = filtered_ranks(self.scores, facts, known)
        mentioned = np.isin(unordered_pairs(facts), self.mentioned)
        train, count = self.facts["train"], len(self.entities)
        baselines = {"most_frequent_object": by_frequency(train, count)}
        if len(self.mentioned):
            baselines["mentioned_first"] = by_mention(train, self.mentioned, count)
        return {
            "all": figures(ranks),
            "with_mention": figures(ranks[mentioned]),
            "without_mention": figures(ranks[~mentioned]),
            **{name: figures(filtered_ranks(scorer, facts, known)) for name, scorer in baselines.items()},
        }

    def evaluate(self, facts: pa.Table) -> dict[str, Any]:
        """Scores a table of head, relation and tail, without any fact that the model was trained on.

        An entity or relation that the model has never met gets a vector of zeros.
        """
        entities = _extended(self.entities, vocabulary(facts["head"], facts["tail"]))
        relations = _extended(self.relations, vocabulary(facts["relation"]))
        new = len(entities) - len(self.entities), len(relations) - len(self.relations)
        wider = replace(
            self,
            entities=entities,
            relations=relations,
            entity_vectors=functional.pad(self.entity_vectors, (0, 0, 0, new[0])),
            relation_vectors=functional.pad(self.relation_vectors, (0, 0, 0, new[1])),
        )
        rows = numbered(facts, entities, relations)[0]
        if (rows[:, ::2] >= len(self.entities)).all():
            raise UserError(
                f"the model knows no entity of these facts; it has {quote(self.entities[0].as_py())}"
            )
        if (trained := among(rows, self.facts["train"])).all():
            raise UserError("the model was trained on every one of these facts, so none can be scored")
        return {
            "test": wider.report(rows[~trained]),
            "training_facts": int(trained.sum()),
            "dev_facts": int(among(rows, self.facts["dev"]).sum()),
            "new_entities": new[0],
            "new_relations": new[1],
        }


def _extended(names: pa.Array, more: pa.Array) -> pa.Array:
    return pa.concat_arrays([names, more.filter(pc.invert(pc.is_in(more, names)))])


def _position(names: pa.Array, name: str | None, kind: str) -> int:
    name = plain_name((name or "").encode(errors="replace").decode())
    if (position := pc.index(names, name).as_py()) < 0:
        alike = names.filter(pc.match_substring(names, name, ignore_case=True))
        examples = (alike if len(alike) else names)[:5].to_pylist()
        raise UserError(f"the model has no {kind} {quote(name)}; it has, for example, {quote(examples)}")
    return position
