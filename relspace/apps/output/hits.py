"""An index's rows in a terminal."""

import sys
from typing import TYPE_CHECKING

from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import Record
from relspace.data.marked_text import to_marked
from relspace.runtime.terminal import without_controls

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text


def plain_console() -> "Console":
    """It reads no markup in what it prints."""
    from rich.console import Console

    return Console(file=sys.stdout, soft_wrap=True, markup=False, emoji=False, highlight=False)


def tagged(row: Record) -> str:
    return to_marked(
        Instance(without_controls(row["text"]), Entity(*row["h"]["pos"]), Entity(*row["t"]["pos"]))
    )


def highlighted(console: "Console", row: Record) -> "Text":
    """With its entities in colour, or else in tags."""
    from rich.text import Text

    if not console.is_terminal or console.no_color:
        return Text(tagged(row))
    sentence = Text(without_controls(row["text"]))
    sentence.stylize("bold blue", *row["h"]["pos"])
    sentence.stylize("bold dark_orange", *row["t"]["pos"])
    return sentence
