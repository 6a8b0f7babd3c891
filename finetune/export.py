"""A model as one ONNX file, head included, which is checked in ONNX Runtime before it is kept."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from relspace.data.instance import Entity, Instance
from relspace.errors import JobError, UserError
from relspace.finetune.classifier import Classifier, SavableModel
from relspace.finetune.heads import Head, RbertHead, StartTokenHead
from relspace.finetune.recipes import CNN_MODEL_TYPE
from relspace.model.encoder.stock import StockEncoder
from relspace.model.folder.hub import quiet_transformers
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.marking import UNKNOWN_TYPE, mark
from relspace.model.relation_model import RelationModel, Sentence, as_instances
from relspace.runtime.process import patched, seeded

TOLERANCE = 1e-3
# An ONNX file is one protocol buffer.
LARGEST_BYTES = 2**31 - 2**24


def onnx_inputs(model: RelationModel, sentences: Iterable[Sentence]) -> dict[str, np.ndarray]:
    """What the exported `model` takes for these sentences."""
    marked = mark(model.tokenizer(as_instances(sentences)), model.marking)
    lengths, starts = np.diff(marked.bounds), marked.bounds[:-1, None]
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = marked.ids
    inputs = {"input_ids": ids, "attention_mask": mask, "markers": marked.markers[:, ::2] - starts}
    if isinstance(model, Classifier) and isinstance(model.network.head, RbertHead):
        inputs["mentions"] = marked.mentions - starts
    return {name: each.astype(np.int64) for name, each in inputs.items()}


class PaddedModel(nn.Module):
    """Stock transformers' forward, which ONNX can express and the packed encoder's is not."""

    def __init__(self, model: SavableModel) -> None:
        super().__init__()
        stock = StockEncoder(model.stored.config, model.stored.weights, masked_lm=False, dropout=None)
        self.encoder = cast(Any, stock.model.get_submodule(stock.prefix))
        self.encoder.set_attn_implementation("eager")
        self.decision = model.decision if isinstance(model, Classifier) else None
        self.head: Head = model.network.head if isinstance(model, Classifier) else Head()
        if type(self.head).rows not in (Head.rows, StartTokenHead.rows, RbertHead.rows):
            raise UserError("this model's head reads every token, and cannot be exported; train another head")

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, markers: Tensor, mentions: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
        features = vectors = states.gather(1, markers[..., None].expand(-1, -1, states.shape[2])).flatten(1)
        if self.decision is None:
            return (vectors,)
        if isinstance(self.head, StartTokenHead):
            features = states[:, 0]
        if mentions is not None:
            places = torch.arange(states.shape[1])
            inside = ((mentions[:, ::2, None] <= places) & (places < mentions[:, 1::2, None])).float()
            means = inside @ states / inside.sum(2, keepdim=True).clamp(min=1)
            features = torch.cat([states[:, 0], means.flatten(1)], 1)
        logits = self.head(features) / self.decision.temperature
        return vectors, logits.sigmoid() if self.decision.loss == "multi-label" else logits.softmax(1)


def _samples(*gaps: int) -> list[Instance]:
    """Of different lengths, with the head first and last by turns."""
    samples = []
    for number, gap in enumerate(gaps):
        text = f"Ada Voss {'and others ' * gap}founded Acme in 1998."
        spans = (0, 8), (text.index("Acme"), text.index(" in"))
        head, tail = (Entity(*span, type=UNKNOWN_TYPE) for span in spans[:: -1 if number % 2 else 1])
        samples.append(Instance(text, head, tail))
    return samples


def _check(stored: StoredModel) -> None:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise UserError(f"exporting needs {package}: install relspace with its `onnx` extra")
    if stored.config.get("model_type") == CNN_MODEL_TYPE:
        raise UserError("only a transformer can be exported, and this model is the CNN baseline")
    if sum(4 * each.numel() for each in stored.weights.values()) > LARGEST_BYTES:
        raise UserError("this model is larger than the 2 GB that one ONNX file can hold")


def _metadata(model: SavableModel) -> dict[str, Any]:
    """What a caller needs to make the inputs and to read the outputs."""
    facts = {"marking": asdict(model.marking), "marker_tokens": model.stored.vocabulary.marker_tokens[:4]}
    if not isinstance(model, Classifier):
        return facts
    decision = model.decision
    return facts | {
        "labels": decision.outputs,
        "no_relation": model.no_relation,
        "threshold": decision.threshold,
    }


def _largest_difference(path: Path, model: SavableModel) -> float:
    import onnxruntime

    samples = _samples(0, 100, 7)
    expected = [model.encode(samples)]
    if isinstance(model, Classifier):
        expected.append(np.array([list(row.values()) for row in model.probabilities(samples)]))
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(None, onnx_inputs(model, samples))
    pairs = zip(found, expected, strict=True)
    return float(np.max([np.abs(a - b).max() / max(1, np.abs(b).max()) for a, b in pairs]))


def write_onnx(stored: StoredModel, path: Path) -> dict[str, Any]:
    _check(stored)
    model = (Classifier if stored.head else SavableModel)(stored, "cpu", "fp32")
    inputs = {
        name: torch.from_numpy(each) for name, each in onnx_inputs(model, _samples(1, 2, 3, 4, 5)).items()
    }
    outputs, sizes = ["vectors", "probabilities"][: 1 + bool(stored.head)], {0: "sentences", 1: "tokens"}
    shapes = {name: sizes if name in ("input_ids", "attention_mask") else {0: sizes[0]} for name in inputs}
    silent = patched(logging.getLogger("torch.onnx"), handlers=[logging.NullHandler()], propagate=False)
    with seeded(), quiet_transformers(), silent, warnings.catch_warnings(action="ignore"):
        module = PaddedModel(model).eval()
        program: Any = torch.onnx.export(
            module, kwargs=inputs, output_names=outputs, dynamic_shapes=shapes, dynamo=True, verbose=False
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update({name: json.dumps(each) for name, each in _metadata(model).items()})
    path.write_bytes(program.model_proto.SerializeToString())
    if not (difference := _largest_difference(path, model)) <= TOLERANCE:
        raise JobError(
            f"ONNX Runtime's answers differ from the model's by {difference:.2g}, so no file was kept"
        )
    return {"inputs": list(inputs), "outputs": outputs, "largest_difference": difference}
