import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from relspace.api.indexing import discover
from relspace.apps.output.hits import highlighted, plain_console, tagged
from relspace.apps.output.json_list import print_list
from relspace.runtime.terminal import without_controls


@dataclass
class DiscoverFlags:
    """List the relations that an index holds, largest first, each with a query that finds it."""

    index: Path
    """The index folder."""
    k: Annotated[int | None, tyro.conf.arg(aliases=["-k"])] = None
    """List only this many."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""
    json: bool = False
    """Print a JSON list of groups, each with `phrase`, `size`, `examples` and `query`."""


def run(arguments: DiscoverFlags) -> None:
    groups = discover(arguments.index, arguments.k, arguments.device)
    if arguments.json:
        print_list(groups)
        return
    console = plain_console()
    for group in groups:
        console.print(f"{without_controls(group['phrase'])}  ({group['size']:,} pairs)", style="bold")
        for example in group["examples"]:
            console.print(" ", highlighted(console, example))
        query = [each if isinstance(each, str) else tagged(each) for each in group["query"]]
        words = ["relspace", "search", "--index", str(arguments.index), *query]
        console.print(f"  {shlex.join(words)}\n", style="dim")
    if not groups:
        console.print("no relation stands out")
