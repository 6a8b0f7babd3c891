"""`relspace glore train`: a path encoder from a graph."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace import glore
from relspace.apps.fitting import Hardware, keywords
from relspace.glore.options import PathSettings


@dataclass
class GloreTrainFlags:
    """Train an encoder to give each path's distribution over relations."""

    graph: Path
    """A folder from `relspace glore count`, or a file of GloRE's lines: path, relation and weight."""
    out: Path
    """A new folder for the encoder."""
    json: bool = False
    """Print the scores as one JSON object."""
    settings: PathSettings = field(default_factory=PathSettings)
    hardware: Hardware = field(default_factory=Hardware)


def run(arguments: GloreTrainFlags) -> None:
    report = glore.train_path_encoder(**keywords(arguments)).report
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), **report}))
        return
    print(
        f"wrote the encoder of epoch {report['best_epoch']} on {report['paths']:,} paths to {arguments.out}"
    )
    for name, key in (("encoder", "held_out"), ("relation prior", "prior")):
        if scores := report.get(key):
            figures = f"loss {scores['loss']:.3f}, top-1 {scores['top_1']:.1f}%"
            print(f"{name} on {report['held_out_paths']:,} held-out paths: {figures}")
