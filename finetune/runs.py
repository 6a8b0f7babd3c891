"""Fits once a seed, scores each fit, and keeps one."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import median

from relspace.data.instance import Instance
from relspace.finetune.classifier import Classifier
from relspace.finetune.evaluation import evaluate
from relspace.finetune.run_folder import LOG_ENTRIES, LOG_FILES, SEEDS, place_model, run_folder
from relspace.finetune.supervised import Job, fit
from relspace.metrics.report import Report
from relspace.model.folder.stored import StoredModel
from relspace.runtime.run_log import RunLog


def spread(scores: Sequence[float]) -> Report:
    return {"score": median(scores), "lowest": min(scores), "highest": max(scores), "scores": list(scores)}


def fit_seeds(
    job: Job,
    rows: Sequence[Instance],
    test: Sequence[Instance],
    seeds: Sequence[int],
    logs: Path | None = None,
) -> tuple[StoredModel, Report]:
    """Keeps the seed that is best on dev, or the first one. The test scores choose nothing."""
    scores: dict[str, list[float]] = {"dev": [], "test": []}
    metrics, kept, kept_seed, several = {}, None, seeds[0], len(seeds) > 1
    for seed in seeds:
        with RunLog(logs / SEEDS / str(seed) if several else logs) if logs else nullcontext() as log:
            model = fit(job, rows, seed, log, f"seed {seed}" if several else "finetune")
        facts = model.history[-1]
        if "dev_score" in facts:
            metrics["dev"] = facts["metric"]
            scores["dev"].append(facts["dev_score"])
        for name, held_out in (("dev", () if "dev_score" in facts else job.dev), ("test", test)):
            if held_out:
                result = evaluate(Classifier(model, job.device), held_out, job.metric)
                metrics[name] = result.metric
                scores[name].append(result.score)
        if kept is None or (scores["dev"] and scores["dev"][-1] > max(scores["dev"][:-1])):
            kept, kept_seed = model, seed
    assert kept and kept.head
    parts = {name: {"metric": metric, **spread(scores[name])} for name, metric in metrics.items()}
    facts = {"labels": kept.head["labels"], "no_relation": kept.head["no_relation"]}
    facts |= {"seeds": list(seeds), "saved_seed": kept_seed, "training": kept.history[-1]}
    return kept, parts.get("test", parts.get("dev", {})) | facts | parts


def fit_and_save(
    job: Job,
    rows: Sequence[Instance],
    test: Sequence[Instance],
    seeds: Sequence[int],
    out: Path,
    overwrite: bool,
) -> tuple[StoredModel, Report]:
    with run_folder(out, overwrite) as claim:
        claim.reserve(*LOG_ENTRIES)
        model, report = fit_seeds(job, rows, test, seeds, out)
        for name in LOG_FILES:
            if (source := out / SEEDS / str(report["saved_seed"]) / name).exists():
                shutil.copyfile(source, out / name)
        place_model(model, claim)
    return model, report | {"out": str(out)}
