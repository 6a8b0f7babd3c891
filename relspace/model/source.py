"""What `--model` names. Quick to import, so that a wrong name is refused before any slow start-up."""

from pathlib import Path

from relspace.errors import UserError

MANIFEST = "relspace.json"


def is_model_folder(source: str | Path) -> bool:
    return (Path(source) / MANIFEST).is_file()


def check_model(source: str | Path) -> None:
    path = Path(source)
    if path.is_dir():
        if not (path / "config.json").is_file():
            hint = f"; did you mean {path / 'model'}?" if is_model_folder(path / "model") else ""
            raise UserError(f"{path} is not a model folder: it has no config.json{hint}")
    elif path.exists():
        raise UserError(f"{path} is a file; --model takes a folder or a hub name")
    elif path.is_absolute() or len(path.parts) > 2 or str(source).startswith("."):
        raise UserError(f"unknown model {source}: there is no such folder")
    else:
        _check_hub_model(str(source))


def _check_hub_model(name: str) -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if not isinstance(try_to_load_from_cache(name, "config.json"), str):
            hf_hub_download(name, "config.json")
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"unknown model {name}: no such folder, and the hub gave: {cause}") from None
