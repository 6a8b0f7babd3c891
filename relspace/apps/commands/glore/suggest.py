"""`relspace glore suggest`: missing facts from a completion model."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.apps.output.completion import print_figures
from relspace.data.folders import check_exists
from relspace.data.options import ReadOptions
from relspace.data.writing import table_line
from relspace.errors import UserError, check_positive

NOTES = {
    "training_facts": "facts that the model was trained on are left out",
    "dev_facts": "facts are dev facts, which chose the model",
    "new_entities": "entities are new to the model, and are scored with a vector of zeros",
    "new_relations": "relations are new to the model, and are scored with a vector of zeros",
}


@dataclass
class GloreSuggestFlags:
    """Suggest tails for a head and a relation, or heads for a relation and a tail, or score test facts."""

    model: Path
    """A folder from `relspace glore complete`."""
    head: str | None = None
    """Suggest tails for this entity, given as in the facts."""
    relation: str | None = None
    """The relation, as in the facts."""
    tail: str | None = None
    """Suggest heads for this entity."""
    k: Annotated[int, tyro.conf.arg(aliases=["-k"])] = 10
    """How many to suggest. Known facts are left out."""
    test: list[Path] = field(default_factory=list)
    """Tables of facts, or labelled sentences, to score, in place of a question."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print one JSON value: a list of facts, best first, or the scores of --test."""
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: GloreSuggestFlags) -> None:
    head, relation, tail = arguments.head, arguments.relation, arguments.tail
    asks = relation is not None and (head is None) != (tail is None)
    if (head, relation, tail) != (None, None, None) if arguments.test else not asks:
        raise UserError("give --relation with one of --head and --tail, or else --test")
    if relation is not None:
        check_positive(k=arguments.k)
        check_exists(arguments.model)
        from relspace.glore.completion.model import CompletionModel

        model = CompletionModel.load(arguments.model, arguments.device)
        found = model.suggest(head=head, relation=relation, tail=tail, k=arguments.k)
        lines = (table_line([f"{each.score:.4f}", *each[:3]]) for each in found)
        print(
            json.dumps([each._asdict() for each in found]) if arguments.json else "".join(lines).rstrip("\n")
        )
        return
    report = glore.score_completion(**keywords(arguments, "head", "relation", "tail", "k"))
    if arguments.json:
        print(json.dumps(report))
        return
    print_figures("test", report["test"])
    for name, note in NOTES.items():
        if report[name]:
            print(f"{report[name]:,} {note}")
