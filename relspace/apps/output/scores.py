"""Scores for people: tables and plots. Labels are users' text, and are never read as markup."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relspace.errors import UserError
from relspace.runtime.atomic import atomic_file, check_can_write

Report = dict[str, Any]

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
LABELS_PLOTTED = 100
CREATOR = "a plot by relspace"


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len

    def cell(value: object) -> str:
        return "" if value is None else f"{value:.2f}" if isinstance(value, float) else printable(str(value))

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        others = "".join(text.rjust(width + 2) for text, width in zip(rest, widths[1:], strict=True))
        print((first + " " * (widths[0] - cell_len(first)) + others).rstrip())


def span(ends: Sequence[float]) -> str:
    return f"{ends[0]:.2f} to {ends[1]:.2f}"


def headline(report: Report) -> str:
    notes = [f"95% interval {span(report['interval'])}"] if "interval" in report else []
    if len(scores := report.get("scores", ())) > 1 and "lowest" in report:
        notes.append(f"median of {len(scores)} seeds, {span([report['lowest'], report['highest']])}")
    return f"{printable(report['metric'])}: {report['score']:.2f}" + (
        f" ({'; '.join(notes)})" if notes else ""
    )


def print_scores(report: Report) -> None:
    print_table(
        ("label", "precision", "recall", "F1", "gold", "predicted"),
        ((label, *figures.values()) for label, figures in report["labels"].items()),
    )
    print(f"\n{headline(report)}, on {report['instances']:,} rows")


def print_trigger_source(report: Report) -> None:
    if source := report.get("trigger_source"):
        print(f"triggers: {source}")


def check_plot(path: Path | None) -> None:
    if path and (path.suffix.lower() not in PLOT_SUFFIXES or path.is_dir()):
        raise UserError(f"--plot takes a file name that ends in {', '.join(PLOT_SUFFIXES)}, not {path}")
    if path:
        check_can_write(path)
        if path.exists() and CREATOR.encode() not in path.read_bytes():
            raise UserError(f"{path} is not a plot that relspace drew; move it, or choose another --plot")


@contextmanager
def saved_figure(path: Path, width: float, height: float) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(width, height))
        yield figure
        check_plot(path)
        with atomic_file(path) as partial:
            figure.savefig(partial, dpi=120, bbox_inches="tight", metadata={"Creator": CREATOR})


def plot_confusions(path: Path, counts: Counter[tuple[str, str]], title: str) -> None:
    """Each row is a gold label, shaded by the share of it that went to each answer."""
    import numpy as np

    totals: Counter[str] = Counter()
    gold: Counter[str] = Counter()
    for (wanted, given), count in counts.items():
        totals.update({wanted: count} | {given: count})
        gold[wanted] += count
    labels = sorted(label for label, _ in totals.most_common(LABELS_PLOTTED))
    table = np.array([[counts[wanted, given] for given in labels] for wanted in labels])
    shares = table / np.array([[max(1, gold[label])] for label in labels])
    side = 2 + min(0.3 * len(labels), 6 + 0.1 * len(labels))
    with saved_figure(path, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        names = [printable(label)[:40] for label in labels]
        axes.set_xticks(range(len(labels)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(labels)), names, fontsize=7)
        axes.set(xlabel="predicted", ylabel="gold", title=title)
        for row, column in np.argwhere(table * (len(labels) <= 30)):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, table[row, column], ha="center", va="center", fontsize=6, color=colour)


def plot_study(path: Path, report: Report) -> None:
    import numpy as np

    formats, shared = report["formats"], [row for row in report["shared"] if row["of"] == "C+M"]
    with saved_figure(path, 11, 4) as figure:
        left, right = figure.subplots(1, 2)
        scores = np.array([each["score"] for each in formats.values()])
        ends = np.array([each["interval"] for each in formats.values()]).T
        left.bar_label(left.bar(list(formats), scores, yerr=np.abs(ends - scores), capsize=4), fmt="%.1f")
        left.axhline(
            report["commonest_label"], color="grey", linestyle="--", label="always the commonest label"
        )
        left.set(ylabel=printable(report["metric"]), ylim=(0, 115), title="Score by what the model is shown")
        places = np.arange(len(shared))
        for offset, kind in ((-0.2, "right"), (0.2, "wrong")):
            bars = right.bar(
                places + offset, [row[kind] or 0 for row in shared], 0.4, label=f"{kind} answers"
            )
            right.bar_label(bars, fmt="%.0f")
        right.set_xticks(places, [row["with"] for row in shared])
        right.set(ylabel="percent", ylim=(0, 125), title="How many of C+M's answers each format shares")
        left.legend(loc="upper right")
        right.legend(loc="upper right", ncols=2)
