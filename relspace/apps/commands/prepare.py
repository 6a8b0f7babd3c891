import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace.data.options import ReadOptions
from relspace.model.folder.source import check_model
from relspace.pretrain.settings import CorpusOptions
from relspace.runtime.atomic import check_output_folder


@dataclass(frozen=True)
class Arguments:
    """Tokenise a pre-training corpus once, for any number of runs."""

    data: tuple[Path, ...]
    """Data files, or corpora to join."""
    model: str
    """The encoder whose tokenizer is used: a folder or a hub name."""
    out: Path
    """A new folder for the corpus."""
    unlabelled: bool = False
    """Accept data without relation labels, which only the mtb recipe can train on."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster to use for a large input. By default a private one runs."""
    json: bool = False
    """Print the counts as JSON."""
    corpus: CorpusOptions = field(default_factory=CorpusOptions)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: Arguments) -> None:
    from relspace.pretrain.corpus.prepare import prepare
    from relspace.pretrain.corpus.selection import Selection

    check_output_folder(arguments.out)
    selection = Selection(arguments.data, arguments.corpus, arguments.read)
    check_model(arguments.model)
    labelled = not arguments.unlabelled
    corpus = prepare(
        selection, arguments.model, arguments.out, labelled=labelled, ray_address=arguments.ray_address
    )
    if arguments.json:
        print(json.dumps({**corpus.provenance(), "relations": corpus.relations}))
    else:
        print(f"{arguments.out}: {corpus.summary()}")
