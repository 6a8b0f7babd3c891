"""`relspace glore complete`: a knowledge-base completion model from facts and text."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from relspace.apps.fitting import check_files
from relspace.apps.output.completion import print_figures
from relspace.data.folders import check_exists
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.glore.completion.settings import CompletionSettings, Split
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.atomic import check_output_folder


@dataclass(kw_only=True)
class Arguments:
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
    split: Split = field(default_factory=Split)
    read: ReadOptions = field(default_factory=ReadOptions)


def _check(arguments: Arguments) -> None:
    paths = arguments.settings.paths
    if not (arguments.facts or arguments.data):
        raise UserError("give --facts, or labelled sentences as --data")
    if arguments.encoder and paths not in (None, "pretrained"):
        raise UserError(f"--paths {paths} takes no --encoder")
    if (arguments.encoder or paths not in (None, "none")) and not (arguments.data or arguments.text_lines):
        raise UserError("vectors for paths need text: give --data or --text-lines")
    check_files(arguments.facts, arguments.data, arguments.text_lines, arguments.dev, arguments.test)
    check_exists(arguments.encoder)
    check_output_folder(arguments.out)


def run(arguments: Arguments) -> None:
    _check(arguments)

    from relspace.glore.completion.reading import read_knowledge
    from relspace.glore.completion.training import train_completion
    from relspace.glore.encoder.model import PathEncoder
    from relspace.model.devices import choose_device

    settings, device = arguments.settings, str(choose_device(arguments.device))
    encoder = PathEncoder.load(arguments.encoder, device) if arguments.encoder else None
    knowledge = read_knowledge(
        **{
            name: getattr(arguments, name) for name in ("facts", "data", "text_lines", "dev", "test", "split")
        },
        options=arguments.read,
        pipeline=arguments.spacy,
    )
    if knowledge.moved:
        note = "were given in several parts; each stays in test, or else in dev"
        print(f"overlap: {knowledge.moved:,} facts {note}", file=sys.stderr)
    model = train_completion(knowledge, settings, encoder, device)
    scored = [part for part in ("dev", "test") if len(knowledge.facts[part])]
    model.details.update({part: model.report(knowledge.facts[part]) for part in scored})
    model.save(arguments.out)
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), **model.details}))
        return
    for part in scored:
        print_figures(part, model.details[part])
        print()
    counts = "{training_facts:,} facts and {textual_triples:,} textual triples".format(**model.details)
    print(f"wrote a model of {len(model.entities):,} entities, from {counts}, to {arguments.out}")
