"""`relspace export`: a model for other runtimes."""

import json
from dataclasses import dataclass
from pathlib import Path

import relspace
from relspace.apps.fitting import keywords
from relspace.model.folder.source import DEFAULT_ENCODER


@dataclass
class ExportFlags:
    """Write a model, with its head, as an ONNX file, and check it in ONNX Runtime."""

    out: Path
    """The file, which ends in .onnx."""
    model: str = DEFAULT_ENCODER
    """A model folder, a hub name or a released checkpoint."""
    overwrite: bool = False
    """Replace --out if it exists."""
    json: bool = False
    """Print one JSON object."""


def run(arguments: ExportFlags) -> None:
    report = relspace.export(**keywords(arguments))
    if arguments.json:
        print(json.dumps(report))
        return
    print(f"wrote {report.out}, from {', '.join(report.inputs)} to {' and '.join(report.outputs)}")
    print(f"ONNX Runtime's answers are within {report.largest_difference:.1e} of the model's")
