"""Which files a path stands for."""

import re
from collections.abc import Sequence
from pathlib import Path

from relspace.errors import UserError

SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|manifest|dataset_infos?|_success)(\..*)?"
    r"|(\w+2(id|scope|negpair|name|label|wiki)|id2\w+|rel_info|relation_(list|names?))\.\w+"
    r"|.*\.(md|rst|pdf|py|pl|sh|ipynb|ya?ml|toml|log|png|conf|dtd|key)|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
LAMA_RELATION = re.compile(r"P\d+\.jsonl")
HIDDEN = (".", "~$", "__MACOSX", "__pycache__")
# Three arrangements of the same sentences, the fullest first.
CP_CORPUS = ("exclude_fewrel_distant.json", "cpdata.json", "mtbdata.json")


def _data_files(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith(HIDDEN) for part in path.relative_to(folder).parts)
        and not SIDE_FILE.fullmatch(path.name.removesuffix(".gz"))
        and not path.is_dir()
        and path.stat().st_size
    ]
    names = {path.name.removesuffix(".gz") for path in files}
    passed_over = [name for name in CP_CORPUS if name in names][1:]
    if any(LAMA_RELATION.fullmatch(name) for name in names):
        passed_over.append("relations.jsonl")  # LAMA's templates; elsewhere a likely name for the data itself
    return [path for path in files if path.name.removesuffix(".gz") not in passed_over]


def check_exists(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if not path.exists():
            raise UserError(f"{path} does not exist")


def check_file(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder; name one file")
    expand_paths(path)


def expand_paths(paths: Path | Sequence[Path]) -> list[Path]:
    """The data files that would be read, in order. Refuses a path that is missing or empty."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        check_exists(path)
        if path.is_dir():
            found = _data_files(path)
            if not found:
                raise UserError(f"{path} is empty: the folder holds no data file")
            files += found
        elif not path.is_file():
            raise UserError(f"{path} is a pipe or a device; save its content to a file first")
        elif not path.stat().st_size:
            raise UserError(f"{path} is empty")
        else:
            files.append(path)
    return files


def check_readable(paths: Path | Sequence[Path]) -> None:
    expand_paths(paths)
