"""The model folder, and the other things that can name a model."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`load_model` is public here. It needs torch, which `source` must not wait for."""
    if name != "load_model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from relspace.model.folder.stored import load_model

    return load_model
