"""Draws how many times as fast relspace is as each peer, from the `--json` output of one or more runs.

python -m benchmarks.plot RESULTS.json... --out docs/images/performance.png
"""

import json
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from benchmarks.report import OURS, Report


def plot(results: list[Path], /, out: Path) -> None:
    """Of rows with one name, the last counts. The runs should share their hardware."""
    runs = [json.loads(path.read_bytes()) for path in results]
    reports = {row["name"]: Report.from_json(row) for run in runs for row in run["rows"]}
    bars = [
        (f"{name}: {peer.name}", peer.ratio, peer.target)
        for name, report in reports.items()
        for peer in report.results
        if peer.ratio and not peer.name.startswith(OURS)
    ]
    if not bars:
        raise SystemExit("these results compare relspace with no peer")
    labels, ratios, targets = zip(*bars, strict=True)
    figure = Figure(figsize=(8, 1.3 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9822b" if ratio < (target or 1) else "#2b6cb0" for _, ratio, target in bars]
    axes.barh(labels, ratios, color=colours)
    for place, (_, ratio, target) in enumerate(bars):
        axes.text(max(ratio, target or 0), place, f"  {ratio:.2f}x", va="center", fontsize=8)
    aims = [(target, place) for place, target in enumerate(targets) if target]
    if aims:
        axes.plot(*zip(*aims, strict=True), "k|", markersize=12, markeredgewidth=2, label="target")
        axes.legend(loc="center right")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="relspace's speed over the peer's", ylim=(len(bars) - 0.4, -0.6))
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(runs[0]["hardware"].partition(";")[0])
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    tyro.cli(plot)
