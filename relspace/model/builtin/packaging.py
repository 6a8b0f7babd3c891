"""From a trained model to the files that ship, and from those and the hub's base back to the model."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path

from safetensors.torch import load_file

from relspace.errors import UserError
from relspace.model.builtin import DELTA, NAME, SETTINGS, SHIPPED, settings
from relspace.model.builtin.delta import quantise, restore
from relspace.model.folder.source import WEIGHTS, local_path
from relspace.model.folder.stored import StoredModel, load_model, save_tensors, write_model
from relspace.model.inputs.marking import Marking
from relspace.runtime.atomic import partial_folder
from relspace.runtime.manifest import file_digest

log = logging.getLogger(__name__)


def pack(model: StoredModel, base: str, shipped: Path) -> None:
    """`base` is `hub/name@revision`, or a folder. The masked-LM head is left out."""
    start = load_model(base)
    prefix = next(name for name in model.weights if "word_embeddings" in name).partition(".")[0]
    encoder = {name: each for name, each in model.weights.items() if name.startswith(f"{prefix}.")}
    marking = model.vocabulary.marking
    save_tensors(quantise(encoder, start.weights, marking.entity_ids), shipped / DELTA)
    fields = {
        "base": base,
        "base_sha256": file_digest(local_path(base) / WEIGHTS),
        "delta_sha256": file_digest(shipped / DELTA),
        "marking": asdict(marking),
        "matching": model.matching,
        "history": model.history,
    }
    (shipped / SETTINGS).write_text(json.dumps(fields, indent=1, ensure_ascii=False) + "\n", "utf-8")


def unpack(shipped: Path = SHIPPED) -> StoredModel:
    fields = settings(shipped)
    try:
        base = local_path(fields["base"])
    except UserError as error:
        raise UserError(f"{NAME} needs its base once, from the hub or its cache; {error}") from None
    for path, digest in ((base / WEIGHTS, fields["base_sha256"]), (shipped / DELTA, fields["delta_sha256"])):
        if file_digest(path) != digest:
            raise UserError(f"{path} is not the file that {NAME} was made with; fetch it again")
    start, marking = load_model(base), Marking(**fields["marking"])
    weights = restore(load_file(shipped / DELTA), start.weights, marking.entity_ids)
    bare = [name.replace("ForMaskedLM", "Model") for name in start.config["architectures"]]
    vocabulary = replace(start.vocabulary, marking=marking)
    config = start.config | {"architectures": bare}
    return StoredModel(config, weights, vocabulary, fields["history"], matching=fields["matching"])


def unpack_into(folder: Path) -> None:
    log.info("preparing %s in %s, once; its base is a download of about 440 MB", NAME, folder)
    with partial_folder(folder) as partial:
        write_model(unpack(), partial)
        try:
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another process made the same model meanwhile
                raise
