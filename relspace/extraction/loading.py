"""Chooses what scores the pairs: phrases if there are any, or else a classifier. Quick to import."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from relspace.data.instance import Instance
from relspace.errors import UserError, flag
from relspace.extraction.schema import RelationType
from relspace.model.folder.argument import Model, name_of, stored_model
from relspace.model.folder.source import DEFAULT_ENCODER, check_classifier, check_model
from relspace.runtime.arguments import checked

if TYPE_CHECKING:
    from relspace.extraction.triples import Scorer
    from relspace.model.relation_model import RelationModel


def check_min_score(min_score: float | None) -> None:
    if not 0 <= (checked("min_score", min_score, float | None) or 0) <= 1:
        raise UserError(f"{flag('min_score')} is a probability from 0 to 1, not {min_score}")


def check_scorer(model: Model, schema: Sequence[RelationType]) -> None:
    if not schema and model == DEFAULT_ENCODER:
        ways = f"{flag('relations')}, {flag('schema')} or {flag('examples')}"
        raise UserError(
            f"say which relations to extract with {ways}, or give a classifier as {flag('model')}"
        )
    if not hasattr(model, "device") and (name := name_of(model)):
        (check_model if schema else check_classifier)(name)


@lru_cache(maxsize=1)
def _built_in(device: str | None) -> RelationModel:
    from relspace.model.relation_model import RelationModel

    return RelationModel.load(DEFAULT_ENCODER, device)


def load_scorer(
    model: Model,
    schema: Sequence[RelationType],
    examples: Sequence[Instance] = (),
    types: Collection[str] = (),
    device: str | None = None,
) -> Scorer:
    """`types` are those that the entities can have."""
    from relspace.extraction.matching import PhraseScorer
    from relspace.extraction.triples import ClassifierScorer
    from relspace.finetune.classifier import Classifier
    from relspace.model.relation_model import RelationModel

    loaded = model if isinstance(model, RelationModel) and device in (None, str(model.device)) else None
    if not schema:
        return ClassifierScorer(
            loaded if isinstance(loaded, Classifier) else Classifier(stored_model(model), device)
        )
    encoder = loaded or (
        _built_in(device) if model == DEFAULT_ENCODER else RelationModel(stored_model(model), device)
    )
    if not encoder.matches_phrases:
        raise UserError(
            f"this model cannot match phrases; leave out {flag('model')} to use {DEFAULT_ENCODER}, "
            f"or give a classifier without {flag('relations')}, {flag('schema')} and {flag('examples')}"
        )
    return PhraseScorer(encoder, schema, types, examples)
