"""GloRE+: dependency paths, their global statistics and embeddings, and the two uses of those."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relspace.glore.jobs.bags import rank_facts as rank_facts
    from relspace.glore.jobs.bags import train_bag_model as train_bag_model
    from relspace.glore.jobs.completion import score_completion as score_completion
    from relspace.glore.jobs.completion import train_completion_model as train_completion_model
    from relspace.glore.jobs.paths import as_path as as_path
    from relspace.glore.jobs.paths import build_path_index as build_path_index
    from relspace.glore.jobs.paths import count_paths as count_paths
    from relspace.glore.jobs.paths import describe_paths as describe_paths
    from relspace.glore.jobs.paths import parse as parse
    from relspace.glore.jobs.paths import train_path_encoder as train_path_encoder

# By module. Each is imported when it is first used.
JOBS = {
    "bags": ("rank_facts", "train_bag_model"),
    "completion": ("score_completion", "train_completion_model"),
    "paths": ("as_path", "build_path_index", "count_paths", "describe_paths", "parse", "train_path_encoder"),
}
__all__ = []
__all__ += [name for names in JOBS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module in (module for module, names in JOBS.items() if name in names):
        return getattr(import_module(f"relspace.glore.jobs.{module}"), name)
    raise AttributeError(f"module 'relspace.glore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
