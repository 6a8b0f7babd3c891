"""A transformers model under OpenVINO and ONNX Runtime, on one thread, at their defaults and in int8.

They need `pip install openvino nncf`, which no extra of relspace brings.
"""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.finetune.classifier import SavableModel
from relspace.model.inputs.marking import mark
from relspace.model.inputs.packing import PackedBatch

# OpenVINO and NNCF report their use as soon as they are imported, unless this package is missing.
sys.modules["openvino_telemetry"] = None
os.environ |= {"NNCF_CI": "1", "ORT_DISABLE_TELEMETRY": "1"}

BATCH = 8
"""The quickest of 8, 16 and 32 for most of them."""

Padded = dict[str, np.ndarray]
Runner = Callable[[Padded], np.ndarray]


def padded(sentences: Sequence[Sequence[int]]) -> Padded:
    lengths = np.array([*map(len, sentences)])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(sentences)
    return {"ids": ids, "mask": mask.astype(np.int64)}


def states_at(run: Runner, batch: PackedBatch) -> np.ndarray:
    """The outputs at `batch.rows`, from padded batches of sentences of like length."""
    sentences, outputs = np.split(batch.ids, batch.bounds[1:-1]), {}
    for rows in np.split(np.argsort(batch.lengths, kind="stable"), range(BATCH, len(sentences), BATCH)):
        outputs |= zip(rows.tolist(), run(padded([sentences[row] for row in rows])), strict=True)
    owners = np.searchsorted(batch.bounds, batch.rows, "right") - 1
    return np.stack(
        [outputs[x][place] for x, place in zip(owners, batch.rows - batch.bounds[owners], strict=True)]
    )


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask)[0]


class Runtimes:
    """Each method converts the model, keeps the result in `folder`, and returns what runs it."""

    def __init__(self, load: Callable[[], torch.nn.Module], calibration: list[Padded], folder: Path) -> None:
        self._load, self._calibration, self._folder = load, calibration, folder
        folder.mkdir(parents=True, exist_ok=True)
        warnings.filterwarnings("ignore", module="torch|transformers|nncf")

    @cached_property
    def _traceable(self) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
        uneven = padded([[5, 6, 7, 8, 9], [5, 6, 7]])
        return FirstOutput(self._load()).eval(), tuple(map(torch.from_numpy, uneven.values()))

    def transformers(self) -> Runner:
        module = torch.inference_mode()(self._traceable[0])
        return lambda batch: module(*map(torch.from_numpy, batch.values())).numpy()

    def _openvino(self, name: str, change: Callable | None = None) -> Runner:
        import openvino as ov

        if not (plain := self._folder / "plain.xml").exists():
            module, example = self._traceable
            converted = ov.convert_model(
                module, example_input=example, input=[("ids", [-1, -1]), ("mask", [-1, -1])]
            )
            ov.save_model(converted, plain, compress_to_fp16=False)
        if change and not (self._folder / f"{name}.xml").exists():
            ov.save_model(
                change(ov.Core().read_model(plain)), self._folder / f"{name}.xml", compress_to_fp16=False
            )
        compiled = ov.Core().compile_model(self._folder / f"{name}.xml", "CPU", {"INFERENCE_NUM_THREADS": 1})
        request = compiled.create_infer_request()
        return lambda batch: request.infer(batch, share_inputs=True)[0]

    def _calibrated(self, model: object) -> object:
        """NNCF's recipe for transformers, which includes SmoothQuant."""
        import nncf

        data = nncf.Dataset(self._calibration)
        return nncf.quantize(
            model, data, subset_size=len(self._calibration), model_type=nncf.ModelType.TRANSFORMER
        )

    def openvino(self) -> Runner:
        return self._openvino("plain")

    def openvino_calibrated(self) -> Runner:
        return self._openvino("calibrated", self._calibrated)

    def openvino_weights(self) -> Runner:
        """OpenVINO quantises the activations as it goes, where it sees fit."""
        import nncf

        return self._openvino("weights", nncf.compress_weights)

    def _onnx(self, name: str, change: Callable[[Path, Path], object] | None = None) -> Runner:
        import onnxruntime

        if not (plain := self._folder / "plain.onnx").exists():
            axes = {each: {0: "sentences", 1: "tokens"} for each in ("ids", "mask")}
            torch.onnx.export(
                *self._traceable, plain, input_names=list(axes), dynamic_axes=axes, dynamo=False
            )
        if not (path := self._folder / f"{name}.onnx").exists():
            change(plain, path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        return lambda batch: session.run(None, batch)[0]

    def onnx(self) -> Runner:
        return self._onnx("plain")

    def onnx_dynamic(self) -> Runner:
        from onnxruntime.quantization import quantize_dynamic

        return self._onnx("dynamic", lambda *paths: quantize_dynamic(*paths, ["MatMul"], per_channel=True))

    def onnx_calibrated(self) -> Runner:
        import onnx

        return self._onnx("calibrated", lambda plain, out: onnx.save(self._calibrated(onnx.load(plain)), out))

    def onnx_blocks(self) -> Runner:
        """Weights and activations in 8 bits, each with a scale for every 128 numbers."""
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        def change(plain: Path, out: Path) -> None:
            quantizer = MatMulNBitsQuantizer(str(plain), 8, 128, is_symmetric=True, accuracy_level=4)
            quantizer.process()
            quantizer.model.save_model_to_file(str(out))

        return self._onnx("blocks", change)


def encoder_runtimes(model: SavableModel, calibration: list[Instance], folder: Path) -> Runtimes:
    def load() -> torch.nn.Module:
        from transformers import AutoModel

        model.save(folder / "model", overwrite=True)
        return AutoModel.from_pretrained(folder / "model", add_pooling_layer=False)

    marked = mark(model.tokenizer(calibration), model.marking)
    return Runtimes(load, [padded([marked.ids[a:b]]) for a, b in pairwise(marked.bounds)], folder)


def peer_vectors(run: Runner, model: SavableModel, rows: list[Instance]) -> np.ndarray:
    """With relspace's tokenizer, which is the quicker one."""
    return states_at(run, mark(model.tokenizer(rows), model.marking).packed()).reshape(len(rows), -1)


PEERS = {
    "transformers": Runtimes.transformers,
    "OpenVINO": Runtimes.openvino,
    "OpenVINO, NNCF int8": Runtimes.openvino_calibrated,
    "OpenVINO, NNCF int8 weights": Runtimes.openvino_weights,
    "ONNX Runtime": Runtimes.onnx,
    "ONNX Runtime, dynamic int8": Runtimes.onnx_dynamic,
    "ONNX Runtime, NNCF int8": Runtimes.onnx_calibrated,
    "ONNX Runtime, int8 blocks": Runtimes.onnx_blocks,
}
