"""What the Python interface does with its arguments: a command's flags are its keywords."""

import difflib
import os
from collections.abc import Iterable, Iterator
from dataclasses import fields
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeGuard, TypeVar, Union, get_args, get_origin, get_type_hints

from relspace.data.folders import check_readable
from relspace.data.inputs import Data, Items, paths_in, split_inputs
from relspace.errors import UserError, flag
from relspace.runtime.atomic import check_output_folder

Settings = TypeVar("Settings")

ACCEPTED: dict[type, Any] = {int: Integral, float: Real, str: str, Path: str | os.PathLike}


def checked(name: str, value: Any, hint: Any) -> Any:
    """`value` as `hint` has it: a path for a string, a tuple for a list or for a single item."""
    if get_origin(hint) in (Union, UnionType):
        (hint, *others) = get_args(hint)
        if value is None or len(others) > 1:
            return value
    if get_origin(hint) is tuple:
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(checked(name, each, get_args(hint)[0]) for each in items)
    if get_origin(hint) is Literal and value not in get_args(hint):
        raise UserError(f"{flag(name)} must be one of {', '.join(map(repr, get_args(hint)))}, not {value!r}")
    if hint in ACCEPTED and not isinstance(value, ACCEPTED[hint]):
        raise UserError(f"{flag(name)} must be of type {hint.__name__}, not {value!r}")
    return hint(value) if hint in ACCEPTED else value


def take(kind: type[Settings], options: dict[str, Any]) -> Settings:
    """A dataclass of settings, from the `options` that are its fields. Those are removed."""
    hints = get_type_hints(kind)
    names = [each.name for each in fields(kind) if each.name in options]  # type: ignore[arg-type]
    return kind(**{name: checked(name, options.pop(name), hints[name]) for name in names})


def take_all(kind: type[Settings], options: dict[str, Any], *earlier: type) -> Settings:
    """`take`, for the last of a job's settings. The `earlier` ones only help to explain a mistake."""
    settings = take(kind, options)
    for name in options:
        known = [each.name for owner in (kind, *earlier) for each in fields(owner)]
        hint = "".join(f"; did you mean {each}?" for each in difflib.get_close_matches(name, known, 1))
        raise UserError(f"there is no option {name!r}{hint}")
    return settings


def check_inputs(*inputs: Data | None) -> None:
    """Refuses a missing or empty file, before anything slow."""
    check_readable([path for each in inputs for path in paths_in(each)])


def given(data: Data | None) -> TypeGuard[Data]:
    """A command gives an empty list for a flag that was left out, and a DataFrame has no truth value."""
    return data is not None and not (isinstance(data, list | tuple) and not data)


def only_files(data: Data | None, texts: bool = False) -> bool:
    count = len(data) if isinstance(data, list | tuple) else data is not None
    return len(paths_in(data, texts=texts)) == count


def require(**inputs: Data | None) -> None:
    for name in (name for name, data in inputs.items() if not given(data)):
        raise UserError(f"{flag(name)} needs a file, or rows")


def rereadable(data: Data | None, name: str) -> list[Path | Items]:
    """The files and the sets of rows in `data`, for a job that reads them more than once."""
    return split_inputs(list(data) if isinstance(data, Iterator) else data, name) if given(data) else []


def check_new_folder(out: str | Path | None) -> None:
    """Refuses, before the work, an optional output folder that could not be saved to."""
    if out is not None:
        check_output_folder(Path(out))
