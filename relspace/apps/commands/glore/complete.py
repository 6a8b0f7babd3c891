"""`relspace glore complete`: a knowledge-base completion model from facts and text."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.apps.output.completion import print_figures
from relspace.data.options import ReadOptions
from relspace.glore.completion.settings import CompletionSettings, HeldOutShares
from relspace.glore.options import DEFAULT_PIPELINE


@dataclass(kw_only=True)
class GloreCompleteFlags:
    """Embed facts and text together, score the held-out facts, and save the model."""

    facts: list[Path] = field(default_factory=list)
    """Tables of head, relation and tail. Without any, the labels of --data are the facts."""
    data: list[Path] = field(default_factory=list)
    """Files or folders of sentences. Rows without a parse are parsed."""
    text_lines: list[Path] = field(default_factory=list)
    """Tables of subject, path, object and count, as in FB15k-237."""
    dev: list[Path] = field(default_factory=list)
    """Tables of facts, or labelled sentences, that choose when to stop."""
    test: list[Path] = field(default_factory=list)
    """Tables of facts, or labelled sentences, to score on. They choose nothing."""
    out: Path
    """A new folder for the model."""
    encoder: Path | None = None
    """A folder from `relspace glore train`. By default a small encoder is trained on the training facts."""
    spacy: str = DEFAULT_PIPELINE
    """The spaCy pipeline that parses."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print the counts and scores as one JSON object."""
    settings: CompletionSettings = field(default_factory=CompletionSettings)
    split: HeldOutShares = field(default_factory=HeldOutShares)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: GloreCompleteFlags) -> None:
    model = glore.train_completion_model(**keywords(arguments))
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), **model.details}))
        return
    for part in (part for part in ("dev", "test") if part in model.details):
        print_figures(part, model.details[part])
        print()
    counts = "{training_facts:,} facts and {textual_triples:,} textual triples".format(**model.details)
    print(f"wrote a model of {len(model.entities):,} entities, from {counts}, to {arguments.out}")
