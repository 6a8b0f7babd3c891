"""The released CP and MTB checkpoints of Peng et al., and OpenNRE's BERT classifiers."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from relspace.data.labels import no_relation_label
from relspace.errors import UserError
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.flat_weights import encoder_layout
from relspace.model.folder.source import checkpoint_base, label_file
from relspace.model.inputs.vocabulary import Vocabulary

Tensors = dict[str, torch.Tensor]

OPENNRE_ENCODER, OPENNRE_MAX_LENGTH = "sentence_encoder.bert.", 80
OPENNRE_MARKERS = ("head_open", "head_close", "tail_open", "tail_close", "head_blank", "tail_blank")
POOLER = ("pooler.dense.weight", "pooler.dense.bias")


def read_checkpoint(path: Path) -> tuple[dict[str, Any], Tensors, Tensors | None]:
    """The configuration, the encoder's tensors, and OpenNRE's other tensors if it is one of those."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # the unpickler's errors have no common type, and advise loading unsafely
        raise UserError(
            f"{path} is damaged, or holds more than tensors; relspace runs no pickled code"
        ) from None
    key = next(
        (key for key in ("bert-base", "state_dict") if isinstance(stored, dict) and key in stored), None
    )
    tensors = stored[key] if key else None
    if not isinstance(tensors, dict) or not all(isinstance(each, torch.Tensor) for each in tensors.values()):
        raise UserError(f"{path} is not a CP, MTB or OpenNRE checkpoint")
    rest = None
    if key == "state_dict":
        rest = {name: each for name, each in tensors.items() if not name.startswith(OPENNRE_ENCODER)}
        tensors = {
            name.removeprefix(OPENNRE_ENCODER): each for name, each in tensors.items() if name not in rest
        }
        if not tensors:
            raise UserError(
                f"{path} has no BERT encoder; of OpenNRE's models, only the BERT ones can be loaded"
            )
        rest |= {name: tensors[name] for name in POOLER if name in tensors}
    optional = (*POOLER, "embeddings.position_ids")
    weights = {f"bert.{name}": each.float() for name, each in tensors.items() if name not in optional}

    config = _base_config(path)
    architecture = Architecture.from_config(config)
    if architecture is None or architecture.prefix != "bert":
        raise UserError(f"the config.json beside {path} is not BERT's")
    slots = [slot for group in encoder_layout(architecture).values() for slot in group]
    _check_shapes(path, weights, {name: slot.shape for slot in slots for name in slot.names})
    return config | {"architectures": ["BertModel"]}, weights, rest


def _base_config(path: Path) -> dict[str, Any]:
    from transformers import AutoConfig

    from relspace.model.folder.hub import loading

    with loading(base := checkpoint_base(path)):
        return AutoConfig.from_pretrained(base, trust_remote_code=False).to_diff_dict()


def _check_shapes(path: Path, tensors: Tensors, expected: dict[str, tuple[int, ...]]) -> None:
    for name in sorted(tensors.keys() | expected.keys()):
        found = tuple(tensors[name].shape) if name in tensors else "absent"
        if found != (wanted := expected.get(name, "absent")):
            raise UserError(
                f"{path} does not fit {checkpoint_base(path)}: {name} is {found}, and should be {wanted}"
            )


def opennre_vocabulary(vocabulary: Vocabulary) -> Vocabulary:
    """OpenNRE looks its markers up by name. bert-base-cased has no [unused0], so there the first is [UNK]."""
    stock = Tokenizer.from_str(vocabulary.tokenizer.definition)
    found = (stock.token_to_id(f"[unused{number}]") for number in range(len(OPENNRE_MARKERS)))
    ids: list[Any] = [stock.token_to_id("[UNK]") if number is None else number for number in found]
    markers = dict(zip(OPENNRE_MARKERS, ids, strict=True))
    return replace(vocabulary, marking=replace(vocabulary.marking, max_length=OPENNRE_MAX_LENGTH, **markers))


def opennre_head(path: Path, tensors: Tensors, width: int) -> tuple[dict[str, Any] | None, Tensors]:
    """The classifier as one of our heads. Without its label names, there is only the encoder."""
    if not (names := label_file(path)):
        return None, {}
    try:
        numbers = json.loads(names.read_bytes())
        labels = sorted(numbers, key=numbers.get)
        if [numbers[label] for label in labels] != list(range(len(labels))):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{names} must give each label a number, from 0 up") from None
    entities = "sentence_encoder.linear.weight" in tensors
    first, size = ("sentence_encoder.linear", 2 * width) if entities else ("pooler.dense", width)
    tensors = {name: each.float() for name, each in tensors.items() if not (entities and name in POOLER)}
    shapes = {f"{first}.weight": (size, size), f"{first}.bias": (size,), "fc.bias": (len(labels),)}
    if (outputs := len(tensors.get("fc.bias", labels))) != len(labels):
        raise UserError(f"{names} has {len(labels)} labels, and {path} has {outputs}")
    _check_shapes(path, tensors, shapes | {"fc.weight": (len(labels), size)})
    inner, inner_bias, outer, bias = (
        tensors[f"{layer}.{part}"] for layer in (first, "fc") for part in ("weight", "bias")
    )
    if entities:  # two linear layers with nothing between them are one
        weights = {"output.weight": outer @ inner, "output.bias": outer @ inner_bias + bias}
    else:
        weights = {
            "pooler.weight": inner,
            "pooler.bias": inner_bias,
            "output.weight": outer,
            "output.bias": bias,
        }
    return {
        "kind": "linear" if entities else "pooler",
        "labels": labels,
        "no_relation": no_relation_label(labels),
    }, weights
