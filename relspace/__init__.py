"""Vectors for the relation between two entities in a sentence. Each job is a function of `relspace.api`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relspace.errors import JobError, UserError

if TYPE_CHECKING:
    from relspace import glore as glore
    from relspace.api.classifying import evaluate as evaluate
    from relspace.api.classifying import predict as predict
    from relspace.api.classifying import score as score
    from relspace.api.corpora import align as align
    from relspace.api.corpora import download as download
    from relspace.api.corpora import prepare as prepare
    from relspace.api.diagnosing import doctor as doctor
    from relspace.api.episodes import fewshot as fewshot
    from relspace.api.extraction import extract as extract
    from relspace.api.extraction import facts as facts
    from relspace.api.extraction import write_facts as write_facts
    from relspace.api.files import convert as convert
    from relspace.api.files import inspect as inspect
    from relspace.api.indexing import add_to_index as add_to_index
    from relspace.api.indexing import build_index as build_index
    from relspace.api.indexing import discover as discover
    from relspace.api.indexing import open_index as open_index
    from relspace.api.indexing import remove_from_index as remove_from_index
    from relspace.api.models import export as export
    from relspace.api.models import load as load
    from relspace.api.models import open_glore as open_glore
    from relspace.api.pretraining import pretrain_encoder as pretrain_encoder
    from relspace.api.training import cross_validate as cross_validate
    from relspace.api.training import study as study
    from relspace.api.training import train_classifier as train_classifier

# By module. Each is imported when it is first used. No name may be a subpackage's, such as `pretrain`.
JOBS = {
    "classifying": ("evaluate", "predict", "score"),
    "corpora": ("align", "download", "prepare"),
    "diagnosing": ("doctor",),
    "episodes": ("fewshot",),
    "extraction": ("extract", "facts", "write_facts"),
    "files": ("convert", "inspect"),
    "indexing": ("add_to_index", "build_index", "discover", "open_index", "remove_from_index"),
    "models": ("export", "load", "open_glore"),
    "pretraining": ("pretrain_encoder",),
    "training": ("cross_validate", "study", "train_classifier"),
}
__all__ = ["JobError", "UserError"]
__all__ += [name for names in JOBS.values() for name in names]


def __getattr__(name: str) -> Any:
    if name == "glore":
        return import_module("relspace.glore")
    for module in (module for module, names in JOBS.items() if name in names):
        return getattr(import_module(f"relspace.api.{module}"), name)
    raise AttributeError(f"module 'relspace' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "glore"]
