import json
from dataclasses import dataclass, field
from pathlib import Path

import relspace
from relspace.apps.fitting import keywords
from relspace.data.options import ReadOptions
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.pretrain.settings import CorpusOptions


@dataclass(frozen=True)
class PrepareFlags:
    """Tokenise a pre-training corpus once, for any number of runs."""

    data: tuple[Path, ...]
    """Data files, or corpora to join."""
    out: Path
    """A new folder for the corpus."""
    model: str = DEFAULT_ENCODER
    """The encoder whose tokenizer is used: a folder or a hub name."""
    unlabelled: bool = False
    """Accept data without relation labels, which only the mtb recipe can train on."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster to use for a large input. By default a private one runs."""
    json: bool = False
    """Print the counts as JSON."""
    corpus: CorpusOptions = field(default_factory=CorpusOptions)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: PrepareFlags) -> None:
    report = relspace.prepare(**keywords(arguments))
    print(json.dumps(report) if arguments.json else f"{arguments.out}: {report.summary}")
