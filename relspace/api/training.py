"""Training a classifier, and the two experiments that train several."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.api.inputs import labels_in, read_labelled
from relspace.data.descriptions import match_descriptions, read_descriptions
from relspace.data.inputs import Data
from relspace.data.instance import Instance
from relspace.data.labels import choose_no_relation
from relspace.data.options import ReadOptions
from relspace.errors import UserError, check_positive, check_seed, flag
from relspace.finetune.overlap import note_overlap, note_shared
from relspace.finetune.recipes import Recipe, RecipeName
from relspace.finetune.run_folder import check_run_folder
from relspace.model.folder.argument import Model, check_model_argument, name_of, stored_model
from relspace.model.folder.source import DEFAULT_ENCODER, base_encoder, base_of
from relspace.runtime.arguments import check_inputs, given, require, take, take_all
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.finetune.classifier import Classifier
    from relspace.finetune.comparison import Comparison
    from relspace.finetune.supervised import Job


@dataclass(frozen=True)
class RunOptions:
    """Its strings are checked with the job, since their types come with slow imports."""

    seed: int = 42
    seeds: int = 1
    metric: Any = None
    device: str | None = None
    precision: Any = "auto"

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_positive(seeds=self.seeds)


def _recipe(recipe: RecipeName | Recipe, options: dict[str, Any]) -> Recipe:
    if isinstance(recipe, Recipe):
        return replace(recipe, **{name: options.pop(name) for name in vars(recipe).keys() & options})
    options["recipe"] = recipe
    return take(Recipe, options)


def _start(
    parts: dict[str, Data | None],
    model: Model,
    descriptions: Data | None,
    recipe: Recipe,
    options: dict[str, Any],
) -> tuple[Job, list[Instance], list[Instance], range]:
    """The job, its training and test rows, and its seeds. Every file is read before any slow import.

    `parts` are the training rows, `dev` and `test`. Without a test, rows named `data` are scored."""
    run, read = take(RunOptions, options), take_all(ReadOptions, options, Recipe, RunOptions)
    if (is_cnn := recipe.recipe == "cnn") and model not in (DEFAULT_ENCODER, None):
        raise UserError(f"the CNN takes no {flag('model')}")
    check_inputs(*parts.values(), recipe.word_vectors)
    if not is_cnn:
        check_model_argument(model)
    folded = "data" in parts and not given(parts["test"])
    rows, dev, test = read_labelled(read, unscored="" if folded else next(iter(parts)), **parts)
    scored = rows if folded else test
    note_shared(scored, "scored", training=() if folded else rows, dev=dev)
    note_shared(dev, "dev", training=() if folded else rows)
    described = read_descriptions(descriptions, encoding=read.encoding) if given(descriptions) else {}
    described = match_descriptions(described, labels_in(rows) or labels_in(dev, test))
    if read.no_relation is None:
        choose_no_relation(labels_in(rows) or described)

    from relspace.finetune.seen import Seen
    from relspace.finetune.supervised import Job, check_job

    stored = None if is_cnn else stored_model(model)
    if stored and (seen := Seen.among(stored.head_weights)):
        shared = int(seen.has_seen_sentence(scored).sum())
        note_overlap(shared, scored, "scored", f"sentence that {flag('model')} was trained on")
    job = Job(stored, recipe, dev, described, read.no_relation, run.metric, run.device, run.precision)
    check_job(job, rows, test)
    return job, rows, test, range(run.seed, run.seed + run.seeds)


def train_classifier(
    train: Data | None = None,
    model: Model = DEFAULT_ENCODER,
    *,
    dev: Data | None = None,
    test: Data | None = None,
    descriptions: Data | None = None,
    recipe: RecipeName | Recipe = "default",
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Classifier:
    """Fine-tune an encoder into a classifier, as `relspace finetune` does.

    Args:
        train: Labelled rows: a path, dicts, a DataFrame or a Dataset. Without any, the classifier is made
            from `descriptions` alone.
        model: The encoder: a folder, a hub name or a loaded model.
        dev: Labelled rows that choose the epoch and any threshold, and calibrate the scores.
        test: Labelled rows to score on. They choose nothing.
        descriptions: A name and a description for each label: a path, rows or a dict.
        recipe: The method, by name or as a `Recipe`.
        out: A folder for the model and the run's logs. Without one, nothing is written until `save`.
        overwrite: Replace the model in `out`, once the new one is trained.
        **options: The command's other flags: the fields of `Recipe` (`epochs`, `lr`, ...) and of
            `ReadOptions` (`text_column`, ...), and `seed`, `seeds`, `metric`, `device` and `precision`.

    Returns:
        The classifier. Its `report` has the scores on `dev` and `test`.

    Example:
        >>> classifier = relspace.train_classifier("train.csv", "run/model", dev="dev.csv", epochs=3)
        >>> classifier.report.score, classifier.predict(["<e1>Ada</e1> founded <e2>Acme</e2>."])
    """
    method = _recipe(recipe, options)
    if not given(train):
        if not given(descriptions) or method.recipe not in ("default", "prototypes"):
            unless = f"unless the classifier is made from {flag('descriptions')} alone"
            raise UserError(f"{flag('train')} is required, {unless}")
        method = replace(method, recipe="prototypes")
    if out is not None:
        check_run_folder(Path(out), overwrite)
    parts = {"train": train, "dev": dev, "test": test}
    job, rows, test_rows, seeds = _start(parts, model, descriptions, method, options)

    from relspace.finetune.classifier import Classifier
    from relspace.finetune.runs import fit_and_save, fit_seeds

    if out is None:
        stored, report = fit_seeds(job, rows, test_rows, seeds)
    else:
        stored, report = fit_and_save(job, rows, test_rows, seeds, Path(out), overwrite)
    classifier = Classifier(stored, job.device)
    classifier.report = Result(report)
    return classifier


def _comparison(
    parts: dict[str, Data | None],
    model: Model,
    descriptions: Data | None,
    recipe: Recipe,
    folds: int,
    options: dict[str, Any],
) -> Comparison:
    require(data=parts["data"])
    if folds < 2:
        raise UserError(f"{flag('folds')} must be at least 2")
    job, rows, test, seeds = _start(parts, model, descriptions, recipe, options)
    from relspace.finetune.comparison import Comparison

    return Comparison(job, rows, test, folds, seeds)


def cross_validate(
    data: Data,
    model: Model = DEFAULT_ENCODER,
    *,
    baseline: Model | None = None,
    folds: int = 5,
    dev: Data | None = None,
    test: Data | None = None,
    descriptions: Data | None = None,
    recipe: RecipeName | Recipe = "default",
    **options: Any,
) -> Result:
    """Score a method without a dev file, in folds that keep each entity pair together: `relspace crossval`.

    Args:
        data: Labelled rows: a path, dicts, a DataFrame or a Dataset.
        model: The encoder: a folder, a hub name or a loaded model.
        baseline: A second encoder to compare on the same folds. "base" is the one that `model` came from.
        folds: Their number. With `test`, those rows are scored and there are no folds.
        dev, test, descriptions, recipe, **options: As for `train_classifier`.

    Returns:
        `metric`, `score` and its `interval`; with a baseline, also `difference` and `verdict`.

    Example:
        >>> relspace.cross_validate("rows.csv", "run/model", baseline="base").verdict
    """
    method = _recipe(recipe, options)
    if baseline is not None:
        if method.recipe == "cnn":
            raise UserError(f"{flag('baseline')} compares two encoders, and the CNN has none")
        if baseline == "base":
            baseline = (
                base_encoder(name) if (name := name_of(model)) else base_of(stored_model(model).history)
            )
        check_model_argument(baseline)
    comparison = _comparison(
        {"data": data, "dev": dev, "test": test}, model, descriptions, method, folds, options
    )
    other = None if baseline is None else stored_model(baseline)
    runs = comparison.run(comparison.job, "model")
    report = comparison.facts() | comparison.scores(runs)
    if other and baseline is not None:
        others = comparison.run(replace(comparison.job, model=other), "baseline")
        report |= {"baseline": {"model": name_of(baseline), **comparison.scores(others)}}
        report |= comparison.difference(runs, others)
    return Result(report)


def study(
    data: Data,
    model: Model = DEFAULT_ENCODER,
    *,
    folds: int = 5,
    dev: Data | None = None,
    test: Data | None = None,
    recipe: RecipeName | Recipe = "default",
    **options: Any,
) -> Result:
    """Find whether a classifier learns from the context or from the names, by training on each alone.

    Args:
        data, model, folds, dev, test, recipe, **options: As for `cross_validate`. The study sets the marking.

    Returns:
        A score for each of the `formats`, and `names_share`: how much of the gain names alone give.

    Example:
        >>> relspace.study("rows.csv", "run/model", folds=3).formats["OnlyM"]["score"]
    """
    method = _recipe(recipe, options)
    if method.marking != Recipe(method.recipe).marking or given(options.pop("descriptions", None)):
        raise UserError(
            f"the study sets the marking itself, and takes no {flag('marking')} or {flag('descriptions')}"
        )
    parts = {"data": data, "dev": dev, "test": test}
    comparison = _comparison(parts, model, None, replace(method, marking="C+M"), folds, options)
    from relspace.finetune.comparison import context_or_names

    return Result(context_or_names(comparison))
