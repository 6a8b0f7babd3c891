"""What can name a model. Quick to import, so that a wrong name is refused before any slow start-up."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from relspace.errors import UserError, flag, wording
from relspace.model import builtin
from relspace.runtime.manifest import StoredFormat

DEFAULT_ENCODER = builtin.NAME
RELEASED_BASE = "google-bert/bert-base-uncased"

MODEL, UNFINISHED = StoredFormat("model", "relspace.json", 2), ".unfinished"
CONFIG, CARD = "config.json", "README.md"
TOKENIZER, TOKENIZER_SETTINGS = "tokenizer.json", "tokenizer_config.json"
WEIGHTS, HEAD_WEIGHTS, CENTRES = "model.safetensors", "head.safetensors", "centres.safetensors"
# In the order of writing.
MODEL_FILES = (CONFIG, WEIGHTS, HEAD_WEIGHTS, CENTRES, TOKENIZER, TOKENIZER_SETTINGS, CARD, MODEL.manifest)
OURS = "saved_by_relspace"
"""A key of `config.json`, which tells that a manifest belongs beside it."""
STOCK_TOKENIZER_EXTRAS = ("special_tokens_map.json", "added_tokens.json")
STOCK_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model")
# What `torch.save` starts with: a zip archive, or the pickle of its older format.
CHECKPOINT_STARTS = (b"PK\x03\x04", b"\x80\x02\x8a\n")

Needs = Literal["settings", "tokenizer", "weights"]
"""How much of a hub model to fetch. Each includes those before it."""


def local_path(source: str | Path, needs: Needs = "weights") -> Path:
    """The folder or checkpoint file for whatever names a model: one of those, or a name.

    That is the built-in encoder's, or `hub/name[@revision]`."""
    path = Path(source)
    if path.is_dir():
        if not (path / CONFIG).is_file():
            hint = f"; did you mean {path / 'model'}?" if MODEL.describes(path / "model") else ""
            raise UserError(f"{path} is not a model folder: it has no {CONFIG}{hint}")
        if (path / UNFINISHED).exists() and not MODEL.describes(path):
            raise UserError(f"the run that was writing {path} did not finish; run it again")
    elif path.exists():
        with path.open("rb") as file:
            if not file.read(4).startswith(CHECKPOINT_STARTS):
                kinds = "a folder, a hub name or a checkpoint"
                raise UserError(f"{path} is a file, but no checkpoint; {flag('model')} takes {kinds}")
    elif path.is_absolute() or str(source).startswith(".") or str(source).partition("@")[0].count("/") > 1:
        raise UserError(f"unknown model {source}: there is no such folder")
    elif str(source) == DEFAULT_ENCODER:
        return builtin.folder()
    else:
        return _hub_snapshot(str(source), needs)
    return path


def origin_of(source: str | Path, path: Path) -> dict[str, Any]:
    """For the card. A folder goes by its last name alone, since the card may be published."""
    if Path(source).exists() or path.parent.name != "snapshots":
        return {"model": Path(source).resolve().name, "hub": False}
    return {"model": str(source).partition("@")[0], "hub": True, "revision": path.name}


def files_of(manifest: dict[str, Any]) -> list[str]:
    absent = {HEAD_WEIGHTS: not manifest.get("head"), CENTRES: not manifest.get("centres")}
    return [name for name in MODEL_FILES if not absent.get(name)]


def check_model(source: str | Path) -> None:
    if str(source) != DEFAULT_ENCODER:
        local_path(source, "settings")


def how_to_train() -> str:
    return wording("`relspace finetune`", "relspace.train_classifier")


def check_classifier(source: str | Path) -> None:
    if (path := local_path(source, "settings")).is_file():
        if not label_file(path):
            advice = f"put OpenNRE's rel2id.json beside it, or use {how_to_train()}"
            raise UserError(f"{path} has no label names: {advice}")
    elif not (MODEL.describes(path) and MODEL.read(path).get("head")):
        raise UserError(f"{source} is an encoder without a head; train one with {how_to_train()}")


def base_encoder(source: str | Path) -> str:
    """The stock encoder that a model started from."""
    if (path := local_path(source, "settings")).is_file():
        return checkpoint_base(path)
    if not MODEL.describes(path):
        raise UserError(f"{source} is itself a base encoder; name another encoder to compare it with")
    return base_of(MODEL.read(path).get("history") or [], str(source))


def base_of(history: list[dict[str, Any]], source: str = "the model") -> str:
    first = (history or [{}])[0]
    if not first.get("hub"):
        name = first.get("model")
        raise UserError(f"{source} started from a folder named {name!r}; give its folder or hub name")
    return "@".join(filter(None, [first["model"], first.get("revision")]))


def checkpoint_base(path: Path) -> str:
    """A released checkpoint has no configuration or tokenizer. Those beside it serve, or else the hub's."""
    return str(path.parent) if (path.parent / "config.json").is_file() else RELEASED_BASE


def label_file(checkpoint: Path) -> Path | None:
    """OpenNRE calls it wiki80_rel2id.json for wiki80_bert_softmax.pth.tar."""
    names = (f"{checkpoint.name.partition('_')[0]}_rel2id.json", "rel2id.json")
    return next(filter(Path.is_file, map(checkpoint.with_name, names)), None)


def _hub_snapshot(source: str, needs: Needs) -> Path:
    """One request finds the revision's commit. Files that the cache has for it need no other."""
    from huggingface_hub import errors, hf_hub_download

    name, _, revision = source.partition("@")

    def fetch(files: Iterable[str]) -> bool:
        """Whether all are there."""
        absent = 0
        for file in files:
            try:
                hf_hub_download(name, file, revision=folder.name)
            except errors.EntryNotFoundError:
                absent += 1
        return not absent

    try:
        folder = Path(hf_hub_download(name, CONFIG, revision=revision or None)).parent
        if fetch([MODEL.manifest]):
            wanted = {"settings": [], "tokenizer": [TOKENIZER, TOKENIZER_SETTINGS]}
            fetch(file for file in wanted.get(needs, files_of(MODEL.read(folder))) if file != CARD)
        elif OURS in json.loads((folder / CONFIG).read_bytes()):
            raise OSError(f"no {MODEL.manifest}, which holds the model's head and marking")
        elif needs != "settings":
            fetch([TOKENIZER_SETTINGS, *STOCK_TOKENIZER_EXTRAS])
            if not fetch([TOKENIZER]):
                fetch(STOCK_VOCABULARIES)
            if needs == "weights" and not fetch([WEIGHTS]):
                fetch(["pytorch_model.bin"])
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is a gated model: accept its terms on its hub page, and log in with `hf auth login`"
        ) from None
    except errors.RevisionNotFoundError:
        raise UserError(f"the hub's {name} has no revision {revision!r}") from None
    except UserError:
        raise
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"unknown model {source}: no such folder, and the hub gave: {cause}") from None
    return folder
