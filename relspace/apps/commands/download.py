import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from relspace.api.corpora import GITHUB, download, terms_of
from relspace.data.downloads.catalog import DATA_SETS


@dataclass
class DownloadFlags:
    """Fetch a public data set from its repository at a pinned commit, and check its hashes."""

    name: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="NAME", help=", ".join(DATA_SETS))]
    out: Path
    """The folder to put the files in. Files that are already there and right are not fetched again."""
    base_url: str = GITHUB
    """The server, or a mirror of it, that answers at BASE_URL/OWNER/REPOSITORY/COMMIT/PATH."""
    json: bool = False
    """Print the source, licence and files as JSON."""


def run(arguments: DownloadFlags) -> None:
    terms = terms_of(arguments.name)
    lines = [
        DATA_SETS[terms.pop("name")].about,
        *(f"{title + ':':<9}{text}" for title, text in terms.items()),
    ]
    print("\n".join(lines), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    report = download(arguments.name, arguments.out, base_url=arguments.base_url)
    if arguments.json:
        print(json.dumps(report))
    else:
        already = len(report.files) - report.fetched
        print(*report.files, f"{report.fetched} fetched, {already} already there", sep="\n")
