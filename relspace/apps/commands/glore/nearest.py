"""`relspace glore nearest`: the paths whose embeddings lie closest."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from relspace import glore
from relspace.apps.commands.glore.show import describe_shares
from relspace.data.folders import check_exists
from relspace.errors import check_positive
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.terminal import without_controls


@dataclass
class GloreNearestFlags:
    """Find the paths that are nearest to a path, or to the path of a sentence."""

    query: Positional[str]
    """A path, or a sentence marked with <e1> and <e2>."""
    index: Path
    """A folder from `relspace glore embed --index`."""
    k: Annotated[int, tyro.conf.arg(aliases=["-k"])] = 10
    """How many paths to show."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses a sentence."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print one JSON list, nearest first."""


def run(arguments: GloreNearestFlags) -> None:
    check_positive(k=arguments.k)
    check_exists(arguments.index)
    path = glore.as_path(arguments.query, arguments.spacy)

    from relspace.glore.encoder.nearest import PathIndex

    (hits,) = PathIndex.load(arguments.index, arguments.device).nearest([path], arguments.k)
    if arguments.json:
        print(json.dumps(hits))
        return
    print(without_controls(path))
    for hit in hits:
        print(f"{hit['score']:6.3f}  {without_controls(hit['path'])}  ({describe_shares(hit['relations'])})")
