"""What `--model` names. Quick to import, so that a wrong name is refused before any slow start-up."""

from pathlib import Path

from relspace.errors import UserError
from relspace.runtime.manifest import read_manifest

MANIFEST, FORMAT_VERSION = "relspace.json", 1
RELEASED_BASE = "google-bert/bert-base-uncased"
# What `torch.save` starts with: a zip archive, or the pickle of its older format.
CHECKPOINT_STARTS = (b"PK\x03\x04", b"\x80\x02\x8a\n")


def is_model_folder(source: str | Path) -> bool:
    return (Path(source) / MANIFEST).is_file()


def check_model(source: str | Path) -> None:
    path = Path(source)
    if path.is_dir():
        if not (path / "config.json").is_file():
            hint = f"; did you mean {path / 'model'}?" if is_model_folder(path / "model") else ""
            raise UserError(f"{path} is not a model folder: it has no config.json{hint}")
        if (path / ".unfinished").exists() and not is_model_folder(path):
            raise UserError(f"the run that was writing {path} did not finish; run it again")
    elif path.exists():
        with path.open("rb") as file:
            if not file.read(4).startswith(CHECKPOINT_STARTS):
                raise UserError(
                    f"{path} is a file, but no checkpoint; --model takes a folder, a hub name or a checkpoint"
                )
    elif path.is_absolute() or len(path.parts) > 2 or str(source).startswith("."):
        raise UserError(f"unknown model {source}: there is no such folder")
    else:
        _check_hub_model(str(source))


def check_classifier(source: str | Path) -> None:
    check_model(source)
    path = Path(source)
    if path.is_file():
        if not label_file(path):
            raise UserError(
                f"{path} has no label names: put OpenNRE's rel2id.json beside it, or use `relspace finetune`"
            )
    elif not (is_model_folder(path) and read_manifest(path / MANIFEST, FORMAT_VERSION, "model").get("head")):
        raise UserError(f"{source} is an encoder without a head; train one with `relspace finetune`")


def base_encoder(source: str | Path) -> str:
    """The stock encoder that a model started from."""
    check_model(source)
    if Path(source).is_file():
        return checkpoint_base(Path(source))
    if not is_model_folder(source):
        raise UserError(f"{source} is itself a base encoder; name another encoder to compare it with")
    history = read_manifest(Path(source) / MANIFEST, FORMAT_VERSION, "model").get("history") or [{}]
    name = history[0].get("model")
    if not history[0].get("hub"):
        raise UserError(f"{source} started from a folder named {name!r}; give its folder or hub name")
    return name


def checkpoint_base(path: Path) -> str:
    """A released checkpoint has no configuration or tokenizer. Those beside it serve, or else the hub's."""
    return str(path.parent) if (path.parent / "config.json").is_file() else RELEASED_BASE


def label_file(checkpoint: Path) -> Path | None:
    """OpenNRE calls it wiki80_rel2id.json for wiki80_bert_softmax.pth.tar."""
    names = (f"{checkpoint.name.partition('_')[0]}_rel2id.json", "rel2id.json")
    return next(filter(Path.is_file, map(checkpoint.with_name, names)), None)


def _check_hub_model(name: str) -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if not isinstance(try_to_load_from_cache(name, "config.json"), str):
            hf_hub_download(name, "config.json")
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"unknown model {name}: no such folder, and the hub gave: {cause}") from None
