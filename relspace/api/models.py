"""Opening a model, and exporting it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.errors import UserError
from relspace.model.folder.argument import Model, check_model_argument, stored_model
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.runtime.atomic import output_file
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.finetune.classifier import Classifier, SavableModel
    from relspace.model.devices import Precision


def load(
    model: Model = DEFAULT_ENCODER, device: str | None = None, precision: Precision = "auto"
) -> SavableModel | Classifier:
    """Load an encoder. One with a head comes as a `Classifier`, which adds `labels` and `predict`.

    Args:
        model: A model folder, a released checkpoint, or a hub name, which may end in `@REVISION`.
        device: cpu, cuda or cuda:N. By default the GPU, if there is one.
        precision: auto, bf16 or fp32. auto takes the quickest type that keeps the model's vectors.

    Example:
        >>> relspace.load("run/model").encode(["<e1>Bill Gates</e1> founded <e2>Microsoft</e2>."]).shape
    """
    stored = stored_model(model)
    from relspace.finetune.classifier import Classifier, SavableModel

    return (Classifier if stored.head else SavableModel)(stored, device, precision)


def open_glore(folder: str | Path, device: str | None = None) -> Any:
    """Open what GloRE+ saved: a graph, a path encoder or index, a bag-level extractor or a completion model.

    Args:
        folder: Its manifest tells which it is.
        device: cpu, cuda or cuda:N. By default the GPU, if there is one.

    Example:
        >>> relspace.open_glore("path-graph").distribution("<-nsubj>##founded##<dobj>")
    """
    from relspace.glore.folders import open_folder

    return open_folder(folder, device)


def export(model: Model, out: str | Path, *, overwrite: bool = False) -> Result:
    """Write a model, with its head, as an ONNX file, and check its answers in ONNX Runtime.

    Args:
        model: A model folder, a hub name or a loaded model.
        out: The file, which ends in .onnx.
        overwrite: Replace it if it exists.

    Returns:
        `out`, the names of its `inputs` and `outputs`, and the `largest_difference` from the model.

    Example:
        >>> relspace.export("classifier", "classifier.onnx").outputs
        ['vectors', 'probabilities']
    """
    if Path(out).suffix.lower() != ".onnx":
        raise UserError(f"the export is an ONNX file, so {out} would be misnamed; end it in .onnx")
    check_model_argument(model)
    with output_file(Path(out), [], overwrite) as unfinished:
        from relspace.finetune.export import write_onnx

        return Result({"out": str(out), **write_onnx(stored_model(model), unfinished)})
