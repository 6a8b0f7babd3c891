"""Training and scoring a knowledge-base completion model."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.data.inputs import Data
from relspace.data.options import ReadOptions
from relspace.errors import UserError, flag
from relspace.glore.completion.settings import CompletionSettings, HeldOutShares
from relspace.glore.jobs.paths import check_stored, opened_encoder
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.arguments import check_inputs, check_new_folder, require, rereadable, take, take_all
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.glore.completion.model import CompletionModel
    from relspace.glore.encoder.model import PathEncoder

log = logging.getLogger(__name__)


def train_completion_model(
    facts: Data | None = None,
    data: Data | None = None,
    *,
    text_lines: Data | None = None,
    dev: Data | None = None,
    test: Data | None = None,
    encoder: PathEncoder | str | Path | None = None,
    out: str | Path | None = None,
    spacy: str = DEFAULT_PIPELINE,
    device: str | None = None,
    **options: Any,
) -> CompletionModel:
    """Embed facts and text together, and score the held-out facts.

    Args:
        facts: Head, relation and tail: a path, triples, dicts, a DataFrame or a Dataset. Without any, the
            labels of `data` are the facts.
        data: Sentences. Rows without a parse are parsed.
        text_lines: Rows of subject, path, object and count, as in FB15k-237.
        dev: Facts, or labelled sentences, that choose when to stop. By default a share of the facts.
        test: The same, to score on. They choose nothing.
        encoder: A path encoder or its folder. By default a small one is trained on the training facts.
        out: A new folder to save the model in; its `save` can do that later.
        spacy, device: The pipeline that parses, and where the model trains.
        **options: The fields of `CompletionSettings`, `HeldOutShares` and `ReadOptions`.

    Returns:
        The model. Its `details` have the settings and the scores.

    Example:
        >>> model = relspace.glore.train_completion_model(data="train.jsonl")
        >>> model.suggest(head="Ada", relation="born in", k=3)
    """
    settings, shares = take(CompletionSettings, options), take(HeldOutShares, options)
    read = take_all(ReadOptions, options, CompletionSettings, HeldOutShares)
    named = {"facts": facts, "data": data, "text_lines": text_lines, "dev": dev, "test": test}
    inputs = {name: rereadable(each, name) for name, each in named.items()}
    if not (inputs["facts"] or inputs["data"]):
        raise UserError(f"give {flag('facts')}, or labelled sentences as {flag('data')}")
    if encoder is not None and settings.paths not in (None, "pretrained"):
        raise UserError(f"{flag('paths', settings.paths)} takes no {flag('encoder')}")
    if (encoder is not None or settings.paths not in (None, "none")) and not (
        inputs["data"] or inputs["text_lines"]
    ):
        raise UserError(f"vectors for paths need text: give {flag('data')} or {flag('text_lines')}")
    check_inputs(*inputs.values())
    check_stored(encoder)
    check_new_folder(out)

    from relspace.glore.completion.reading import read_knowledge
    from relspace.glore.completion.training import train_completion
    from relspace.model.devices import choose_device

    device = str(choose_device(device))
    path_encoder = None if encoder is None else opened_encoder(encoder, device)
    knowledge = read_knowledge(**inputs, split=shares, options=read, pipeline=spacy)
    if knowledge.moved:
        log.warning(
            f"overlap: {knowledge.moved:,} facts were in several parts; each stays in test, or else in dev"
        )
    model = train_completion(knowledge, settings, path_encoder, device)
    scored = (part for part in ("dev", "test") if len(knowledge.facts[part]))
    model.details.update({part: model.report(knowledge.facts[part]) for part in scored})
    if out is not None:
        model.save(out)
    return model


def score_completion(
    model: CompletionModel | str | Path, test: Data, *, device: str | None = None, **options: Any
) -> Result:
    """Score a completion model on facts, without any that it was trained on.

    Args:
        model: A completion model, or its folder.
        test: Facts, or labelled sentences: a path, triples, dicts, a DataFrame or a Dataset.
        device: As for `relspace.load`.
        **options: The fields of `ReadOptions`.

    Returns:
        MRR and hits under `test`, and how many facts and entities were not new, or were unknown.

    Example:
        >>> relspace.glore.score_completion("completion", "test.tsv").test["all"]["mrr"]
    """
    read = take_all(ReadOptions, options)
    require(test=test)
    check_stored(model)
    check_inputs(inputs := rereadable(test, "test"))
    from relspace.glore.completion.model import CompletionModel
    from relspace.glore.completion.reading import read_test_facts

    model = model if isinstance(model, CompletionModel) else CompletionModel.load(model, device)
    return Result(model.evaluate(read_test_facts(inputs, model.entities, read)))
