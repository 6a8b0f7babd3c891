import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from relspace.data.downloads.catalog import DATA_SETS
from relspace.errors import UserError


@dataclass
class Arguments:
    """Fetch a public data set from its repository at a pinned commit, and check its hashes."""

    name: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="NAME", help=", ".join(DATA_SETS))]
    out: Path
    """The folder to put the files in. Files that are already there and right are not fetched again."""
    base_url: str = "https://raw.githubusercontent.com"
    """The server, or a mirror of it, that answers at BASE_URL/OWNER/REPOSITORY/COMMIT/PATH."""
    json: bool = False
    """Print the source, licence and files as JSON."""


def find_name(typed: str) -> str:
    """`Re-DocRED` and `T-REx` are found as they are usually spelled."""
    for name in DATA_SETS:
        if name.replace("-", "") == re.sub(r"[-_ ]", "", typed.lower()):
            return name
    raise UserError(f"unknown data set {typed!r}; choose from {', '.join(DATA_SETS)}")


def run(arguments: Arguments) -> None:
    name = find_name(arguments.name)
    if not re.fullmatch(r"https?://(\[[\da-f:]+\]|[\w.-]+)(:\d+)?(/[!-~]*)?", arguments.base_url):
        raise UserError(f"--base-url {arguments.base_url!r} is not an http:// or https:// address")
    from relspace.data.downloads.fetching import fetch, missing_files
    from relspace.runtime.progress import Progress

    data_set = DATA_SETS[name]
    missing = missing_files(data_set, arguments.out)
    terms = {
        "source": f"github.com/{data_set.repository} at {data_set.commit}",
        "licence": data_set.licence,
        "credit": data_set.credit,
    }
    lines = [data_set.about, *(f"{title + ':':<9}{text}" for title, text in terms.items())]
    print("\n".join(lines), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if missing:
        with Progress(name, sum(pinned.size for pinned in missing), rate_unit="bytes") as progress:
            for pinned in missing:
                fetch(data_set, pinned, arguments.out, arguments.base_url, progress.advance)
    paths = [str(arguments.out / pinned.name) for pinned in data_set.files]
    if arguments.json:
        print(json.dumps({"name": name, **terms, "files": paths, "fetched": len(missing)}))
    else:
        print(*paths, f"{len(missing)} fetched, {len(paths) - len(missing)} already there", sep="\n")
