"""Rankings for people: a table and a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from relspace.apps.output.scores import Report, print_table, saved_figure

if TYPE_CHECKING:
    from relspace.metrics.ranking import Ranking


def print_ranking_report(title: str, report: Report) -> None:
    systems = report["systems"]
    print(f"{title}: {report['bags']:,} entity pairs, {report['gold_facts']:,} gold facts")
    header = ["", *next(iter(systems.values()))]
    print_table(header, ([name, *figures.values()] for name, figures in systems.items()))


def plot_rankings(path: Path, rankings: Mapping[str, "Ranking"]) -> None:
    with saved_figure(path, 6, 4.5) as figure:
        axes = figure.subplots()
        for name, ranking in rankings.items():
            axes.plot(*ranking.curve(), label=f"{name} (AUC {ranking.auc:.1f})", linewidth=1.2)
        axes.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 100), ylim=(0, 101))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper right")
