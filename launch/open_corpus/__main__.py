import sys
from pathlib import Path

import tyro

from launch.open_corpus import build
from relspace.errors import JobError, UserError


def main(out: Path, data: Path | None = None) -> None:
    """Build the training corpus and the wordings of relspace-en.

    Args:
        out: A new or empty folder for the corpus.
        data: A folder that holds the original files. Without it they are fetched into OUT-originals.
    """
    for name, source in build(out, data).items():
        print(f"{name:<22}" + "".join(f"{count:>8,} {part}" for part, count in source["rows"].items()))


try:
    tyro.cli(main)
except (UserError, JobError) as error:
    print(f"open_corpus: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
