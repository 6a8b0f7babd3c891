"""The scores of every (entity pair, relation) of some bags: the best facts, and how good the ranking is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relspace.data.files import quote
from relspace.data.instance import Instance
from relspace.data.labels import no_relation_label
from relspace.errors import UserError, flag
from relspace.glore.bags.data import Bags
from relspace.metrics.classification import check_comparable
from relspace.metrics.ranking import Ranking

PLAIN, MERGED = "attention", "attention + paths"


@dataclass(frozen=True)
class BagLabels:
    """A model's outputs: its relations, then no relation if the data had a label for that."""

    relations: list[str]
    no_relation: str | None

    @property
    def outputs(self) -> list[str]:
        return self.relations if self.no_relation is None else [*self.relations, self.no_relation]

    def facts_of(self, bags: Bags, given: str | None = None) -> list[list[str]]:
        """Each bag's true relations, known to the model or not. The bags may name no relation otherwise."""
        found = bags.label_names
        none = next((label for label in (given, self.no_relation) if label in found), None)
        none = none or no_relation_label(found - set(self.relations))
        check_comparable({label for label in found if label != none}, set(self.relations))
        return [[label for label in labels if label != none] for labels in bags.labels]

    def targets_of(self, bags: Bags) -> list[list[str]]:
        """Each bag's outputs to learn: its relations, or else no relation."""
        known, none = set(self.relations), self.outputs[len(self.relations) :]
        return [[each for each in facts if each in known] if facts else none for facts in self.facts_of(bags)]

    def gold(self, bags: Bags, given: str | None = None, what: str = "entity pair") -> "Gold":
        if not all(bags.labels):
            raise UserError(f"not every {what} has a label, and a score needs them all")
        facts, columns = self.facts_of(bags, given), {name: i for i, name in enumerate(self.relations)}
        if not any(facts):
            raise UserError(f"no {what} has a relation, so there is no precision or recall")
        true = np.zeros((len(bags), len(columns)), bool)
        places = [(bag, columns[each]) for bag, some in enumerate(facts) for each in some if each in columns]
        if not places:
            raise UserError(
                f"no {what} has a relation of the training data: the labels are "
                f"{quote(sorted(bags.label_names))}, not {quote(self.relations)}; "
                f"{flag('label_names')} renames them"
            )
        true[tuple(np.array(places).T)] = True
        return Gold(true, sum(map(len, facts)))


@dataclass(frozen=True)
class Gold:
    true: np.ndarray
    """A row a bag, a column a relation of the model."""
    facts: int
    """Those of relations that the model lacks count too."""

    def ranking(self, scores: np.ndarray) -> Ranking:
        return Ranking.of(scores, self.true, self.facts)


@dataclass(frozen=True)
class Fact:
    relation: str
    score: float
    sentence: Instance
    """The one that got the most attention. Its head and tail are the fact's."""
    sentences: int
    bag: int


@dataclass(frozen=True)
class BagScores:
    bags: Bags
    relations: Sequence[str]
    systems: dict[str, np.ndarray]
    """A row a bag and a column a relation, under PLAIN and, for a model with paths, then under MERGED."""
    attention: np.ndarray
    """A row a sentence, not normalised."""

    def best(self, count: int | None = None) -> list[Fact]:
        """By the last of the systems. Equal scores keep the order of the input."""
        scores = [*self.systems.values()][-1].ravel()
        if count is not None and count < 1:
            raise UserError(f"the number of facts must be above 0, not {count}")
        lowest = np.partition(scores, -count)[-count] if count and count < len(scores) else -np.inf
        places = np.flatnonzero(scores >= lowest)
        places = places[np.argsort(-scores[places], kind="stable")[:count]]
        return [
            self._fact(*divmod(place, len(self.relations)), float(scores[place])) for place in places.tolist()
        ]

    def _fact(self, bag: int, column: int, score: float) -> Fact:
        start, end = self.bags.bounds[bag : bag + 2].tolist()
        sentence = self.bags.sentences[start + int(self.attention[start:end, column].argmax())]
        return Fact(self.relations[column], score, sentence, end - start, bag)

    def rankings(self, gold: Gold) -> dict[str, Ranking]:
        return {name: gold.ranking(scores) for name, scores in self.systems.items()}
