"""A completion model's figures, for people."""

from collections.abc import Mapping
from typing import Any

from relspace.apps.output.scores import print_table

ROWS = {
    "all": "all",
    "with_mention": "with a mention",
    "without_mention": "without a mention",
    "most_frequent_object": "baseline: most frequent object",
    "mentioned_first": "baseline: mentioned, then frequent",
}


def print_figures(part: str, report: Mapping[str, Any]) -> None:
    shown = ROWS if "mentioned_first" in report else ("all", "most_frequent_object")
    rows = ((ROWS[name], *report[name].values()) for name in shown)
    print_table((part, "facts", "MRR", "Hits@1", "Hits@10"), rows)
