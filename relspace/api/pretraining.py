"""Pre-training from Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from relspace.api.inputs import as_files
from relspace.data.inputs import Data
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.pretrain.settings import CorpusOptions, Execution, PretrainingJob, Training
from relspace.runtime.arguments import require, take, take_all
from relspace.runtime.result import Result


def pretrain_encoder(
    data: Data,
    out: str | Path,
    model: str | Path = DEFAULT_ENCODER,
    *,
    descriptions: str | Path | None = None,
    dev: Data | None = None,
    exclude: Data | None = None,
    exclude_relations: Data | None = None,
    **options: Any,
) -> Result:
    """Pre-train an encoder on all of this machine's GPUs, or its CPU. The same call again resumes.

    Args:
        data: Labelled rows (a path, dicts, a DataFrame or a Dataset), or corpora from `prepare`.
        out: The run folder.
        model: The encoder to start from: a folder or a hub name.
        descriptions: A file of the relations' names, descriptions and wordings.
        dev: Labelled rows on which few-shot accuracy and P@10 are logged.
        exclude, exclude_relations: As for `prepare`.
        **options: `recipe`, `steps`, `batch_size`, `lr` and the other fields of `Training`, and those of
            `Execution`, `CorpusOptions` and `ReadOptions`.

    Returns:
        The `model`'s folder and the `last_step`'s figures. The attribute `metrics` has a row for each step.

    Example:
        >>> run = relspace.pretrain_encoder("aligned.jsonl", "run", steps=600)
        >>> relspace.load(run.model)
    """
    from relspace.pretrain.run_folder import MODEL
    from relspace.pretrain.subprocess_job import run_in_subprocess
    from relspace.runtime.run_log import read_metrics

    require(data=data)
    cap = take(CorpusOptions, options).max_per_pair
    training, execution = take(Training, options), take(Execution, options)
    read = take_all(ReadOptions, options, Training, Execution, CorpusOptions)
    parts = {"data": data, "exclude": exclude, "exclude_relations": exclude_relations, "dev": dev}
    with as_files(read, **parts) as (read, (files, excluded, by_relation, scored)):
        if len(scored) > 1:
            raise UserError(f"dev takes one file, not {len(scored)}")
        job = PretrainingJob(
            data=files,
            model=str(model),
            out=Path(out),
            descriptions=Path(descriptions) if descriptions else None,
            training=training,
            execution=replace(execution, dev=next(iter(scored), None)),
            corpus=CorpusOptions(excluded, by_relation, cap),
            read=read,
        )
        run_in_subprocess(job)
    metrics = read_metrics(job.out)
    return Result({"model": str(job.out / MODEL), "last_step": metrics[-1]}, metrics=metrics)
