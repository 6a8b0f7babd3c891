"""Building, changing and opening a search index."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from relspace.data.inputs import Data, paths_in, peek
from relspace.data.instance import Instance
from relspace.data.json_lines import Record, to_record
from relspace.data.options import ReadOptions
from relspace.data.reading import read_instances
from relspace.errors import UserError, check_positive, flag, wording
from relspace.extraction.options import TextOptions
from relspace.model.folder.argument import Model, check_model_argument, name_of, stored_model
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.retrieval import layout
from relspace.retrieval.plan import parse_size
from relspace.runtime.arguments import check_inputs, given, only_files, take, take_all
from relspace.runtime.ray_session import check_cluster, require_pretraining_extra
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.retrieval.index import Index

Change = Literal["build", "overwrite", "add", "remove"]
CHANGES = ("added", "resumed", "already_there", "removed")
# Unset, these are no part of an input's digest, which indexes of format 1 made without them.
LATER_OPTIONS = ("encoding", "trust_offsets", "swap_column")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexResources:
    """What the index may use."""

    memory: str | None = None
    """The most memory that searching may take besides the encoder, such as 2GB. By default, half the RAM."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""
    workers: int | None = None
    """Ray workers that encode. By default, one a GPU if there are several."""
    ray_address: str | None = None
    """A Ray cluster to encode on."""


@dataclass(frozen=True)
class IndexInput:
    data: Data | None
    text: Data | None
    entities: TextOptions
    read: ReadOptions

    @property
    def paths(self) -> list[Path]:
        return [*paths_in(self.data), *paths_in(self.text, texts=True)]

    def instances(self, device: str | None) -> Iterator[Instance]:
        if given(self.data):
            yield from read_instances(self.data, self.read)
        if given(self.text):
            from relspace.extraction.candidates import Candidates

            candidates = Candidates(self.text, self.entities, device, self.read.encoding)
            yield from (candidate.instance for candidate in candidates)
            log.info(candidates.summary())

    def identified(self, model: Model, resources: IndexResources) -> tuple[str, Iterable[Instance]]:
        """A digest that is equal for two runs of one job, and the rows. Files count by size and time."""
        rows: Iterable[Instance] = self.instances(resources.device)
        named = [name_of(model), self.entities.names, self.read.label_names]
        paths = [*self.paths, *(Path(each) for each in named if each)]
        files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
        stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
        parts = [*map(repr, (stamps, paths, resources.memory)), *map(_described, (self.entities, self.read))]
        if not (only_files(self.data) and only_files(self.text, texts=True)):
            rows = list(rows)
            parts += (layout.digest(to_record(each)) for each in rows)
        if not name_of(model):
            from relspace.retrieval.building import fingerprint

            parts.append(fingerprint(stored_model(model)))
        return layout.digest(f"[{', '.join(parts)}]"), rows


def _described(options: Any) -> str:
    values = ((each.name, getattr(options, each.name)) for each in fields(options))
    shown = (f"{name}={value!r}" for name, value in values if value or name not in LATER_OPTIONS)
    return f"{type(options).__name__}({', '.join(shown)})"


def _check(out: Path, change: Change, source: IndexInput, resources: IndexResources) -> None:
    check_positive(workers=resources.workers)
    check_inputs(source.data)
    if given(source.text):
        source.entities.check(paths_in(source.text, texts=True))
    for path in source.paths:
        if out.resolve().is_relative_to(path.resolve()):
            raise UserError(
                f"the index would be read as a part of {path}; choose an {flag('out')} outside it"
            )
    layout.check_writable(out)
    if change in ("add", "remove"):
        layout.check_index(out)
    if resources.ray_address or (resources.workers or 1) > 1:
        require_pretraining_extra("ray")
        check_cluster(resources.ray_address)


def change_index(
    change: Change,
    data: Data | None,
    out: str | Path,
    *,
    text: Data | None = None,
    model: Model | None = None,
    ids: Iterable[object] = (),
    **options: Any,
) -> Result:
    """The functions below, without opening the index. Gives its summary, and the counts of changes."""
    resources, entities = take(IndexResources, options), take(TextOptions, options)
    source = IndexInput(data, text, entities, take_all(ReadOptions, options, IndexResources, TextOptions))
    out, ids = Path(out), [ids] if isinstance(ids, str) else list(ids)
    budget = parse_size(resources.memory) if resources.memory else None
    if not (given(data) or given(text) or ids):
        raise UserError(f"give marked sentences as {flag('data')}, or raw documents as {flag('text')}")
    _check(out, change, source, resources)
    is_new = change in ("build", "overwrite")
    if (model := DEFAULT_ENCODER if is_new and model is None else model) is not None:
        check_model_argument(model)
    with layout.sole_writer(out):
        digest, rows = (
            source.identified(model, resources)
            if is_new and model
            else (None, source.instances(resources.device))
        )
        if change == "build" and layout.holds_index(out):
            if not (layout.is_index(out) and layout.read_index_manifest(out)["source"] == digest):
                ways = (
                    f"{wording('--add', 'add_to_index')}, {flag('overwrite', True)} or another {flag('out')}"
                )
                raise UserError(f"{out} already holds an index; use {ways}")
            return Result(layout.summary(layout.read_index_manifest(out)) | dict.fromkeys(CHANGES, 0))
        _, rows = peek(iter(rows), 1)  # most bad files show here, before the slow imports
        from relspace.retrieval.building import IndexWriter
        from relspace.retrieval.encoding import Placement
        from relspace.retrieval.keys import Filter, key, pair_key

        placement = Placement(resources.device, resources.workers, resources.ray_address)
        writer = IndexWriter(out, placement, budget, raw_text=given(text))
        if change == "remove":
            writer.remove(Filter(((*map(pair_key, rows), *(key("id", str(each)) for each in ids)),)))
        elif change == "add":
            writer.add(rows, model)
        else:
            writer.build(stored_model(model or DEFAULT_ENCODER), rows, digest)
        return Result(layout.summary(layout.read_index_manifest(out)) | asdict(writer.changes))


def _changed(change: Change, data: Data | None, out: str | Path, **options: Any) -> Index:
    report = change_index(change, data, out, **options)
    index = open_index(out, options.get("device"))
    index.report = report
    return index


def build_index(
    data: Data | None,
    out: str | Path,
    model: Model = DEFAULT_ENCODER,
    *,
    text: Data | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Index:
    """Build a search index, and open it. The same call again resumes it, or finds it finished.

    Args:
        data: Sentences with two entities: a path, marked texts, dicts, a DataFrame or a Dataset.
        out: The index folder.
        model: The encoder: a folder, a hub name or a loaded model. The index keeps a copy.
        text: Raw documents, in which `names`, `spacy` or `ner` finds entities. Each directed pair is a row.
        overwrite: Replace an index of other input.
        **options: `memory`, `device`, `workers`, `ray_address`, and the fields of `TextOptions` and
            `ReadOptions`.

    Returns:
        The index. Its `report` has its size, its kind and what changed.

    Example:
        >>> relspace.build_index("rows.csv", "index", "run/model").search("founded by", k=5)
    """
    return _changed("overwrite" if overwrite else "build", data, out, model=model, text=text, **options)


def add_to_index(data: Data | None, index: str | Path, **options: Any) -> Index:
    """Add rows to an index, and open its new version. Rows that it already has are left out.

    Args:
        data, **options: As for `build_index`, `text` included.
        index: The index folder.

    Example:
        >>> relspace.add_to_index(["<e1>Ada</e1> founded <e2>Acme</e2>."], "index").report.added
    """
    return _changed("add", data, index, **options)


def remove_from_index(
    data: Data | None, index: str | Path, *, ids: Iterable[object] = (), **options: Any
) -> Index:
    """Remove rows from an index and from the disk, and open its new version.

    Args:
        data: Rows with the text and the two spans of those to remove.
        index: The index folder.
        ids: Also remove the rows with these ids. The id of a row from raw text is its document's.
        **options: As for `build_index`, `text` included.

    Example:
        >>> relspace.remove_from_index(None, "index", ids=["report-7"]).report.removed
    """
    return _changed("remove", data, index, ids=ids, **options)


def open_index(folder: str | Path, device: str | None = None) -> Index:
    """Open an index for searching. Its records stay on disk.

    Args:
        folder: From `build_index` or `relspace index`.
        device: cpu, cuda or cuda:N. By default the GPU, if there is one.

    Example:
        >>> relspace.open_index("index").search("<e1>Ada</e1> married <e2>William</e2>.", k=5)
    """
    from relspace.retrieval.index import Index

    return Index(folder, device)


def discover(index: str | Path | Index, k: int | None = None, device: str | None = None) -> list[Record]:
    """The relations that an index holds, largest first.

    Args:
        index: An index, or its folder.
        k: List only this many.
        device: cpu, cuda or cuda:N, for a folder. By default the GPU, if there is one.

    Returns:
        Groups of rows, each with a `phrase`, a `size`, typical `examples`, and a `query` for `search`.

    Example:
        >>> index = relspace.open_index("index")
        >>> index.search(relspace.discover(index)[0]["query"])
    """
    check_positive(k=k)
    if isinstance(index, str | Path):
        layout.check_index(Path(index))
        index = open_index(index, device)
    return index.discover()[:k]
