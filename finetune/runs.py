"""Fits once a seed, scores each fit, and saves one."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from relspace.data.instance import Instance
from relspace.finetune.classifier import Classifier
from relspace.finetune.evaluation import evaluate
from relspace.finetune.run_folder import LOG_ENTRIES, LOG_FILES, place_model, run_folder
from relspace.finetune.supervised import Job, check_job, fit
from relspace.metrics.report import Report
from relspace.runtime.run_log import RunLog


def spread(scores: Sequence[float]) -> Report:
    return {"score": median(scores), "lowest": min(scores), "highest": max(scores), "scores": list(scores)}


def fit_and_save(
    job: Job, rows: Sequence[Instance], test: Sequence[Instance], seeds: Sequence[int], out: Path
) -> Report:
    """Saves the seed that is best on dev, or the first one. The test scores choose nothing."""
    check_job(job, rows, test)
    scores: dict[str, list[float]] = {"dev": [], "test": []}
    metrics, kept, kept_seed = {}, None, seeds[0]
    with run_folder(out) as claim:
        claim.reserve(*LOG_ENTRIES)
        for seed in seeds:
            logs = out if len(seeds) == 1 else out / "seeds" / str(seed)
            with RunLog(logs) as log:
                model = fit(job, rows, seed, log, "finetune" if len(seeds) == 1 else f"seed {seed}")
            facts = model.history[-1]
            if "dev_score" in facts:
                metrics["dev"] = facts["metric"]
                scores["dev"].append(facts["dev_score"])
            for name, held_out in (("dev", () if "dev_score" in facts else job.dev), ("test", test)):
                if held_out:
                    report = evaluate(Classifier(model, job.device), held_out, job.metric).report
                    metrics[name] = report["metric"]
                    scores[name].append(report["score"])
            if kept is None or (scores["dev"] and scores["dev"][-1] > max(scores["dev"][:-1])):
                kept, kept_seed = model, seed
        assert kept and kept.head
        for name in LOG_FILES:
            if (source := out / "seeds" / str(kept_seed) / name).exists():
                shutil.copyfile(source, out / name)
        place_model(kept, claim)
    parts = {name: {"metric": metric, **spread(scores[name])} for name, metric in metrics.items()}
    facts = {"out": str(out), "labels": kept.head["labels"], "no_relation": kept.head["no_relation"]}
    facts |= {"seeds": list(seeds), "saved_seed": kept_seed, "training": kept.history[-1]}
    return parts.get("test", parts.get("dev", {})) | facts | parts
