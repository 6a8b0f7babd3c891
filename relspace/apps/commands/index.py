import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from relspace.data.folders import check_readable
from relspace.data.instance import Instance
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.extraction.options import TextOptions
from relspace.model.folder.source import check_model
from relspace.retrieval import layout
from relspace.retrieval.plan import parse_size


@dataclass
class Arguments:
    """Build or change a search index. After an interruption, the same command resumes."""

    out: Path
    """The index folder."""
    model: str | None = None
    """The encoder: a model folder or a hub name. The index keeps a copy."""
    data: list[Path] = field(default_factory=list)
    """Files or folders of sentences with two marked entities."""
    text: list[Path] = field(default_factory=list)
    """Raw documents. Every directed pair of entities in a sentence becomes a row."""
    add: bool = False
    """Add the input to the index in --out. Rows that it already has are left out."""
    remove: bool = False
    """Remove the rows that have the text and the two spans of a row of the input."""
    remove_ids: list[str] = field(default_factory=list)
    """Remove the rows with these ids. The id of a row from raw text is its document's."""
    overwrite: bool = False
    """Replace the index in --out."""
    memory: str | None = None
    """The most memory that searching may take besides the encoder, such as 2GB. By default, half the RAM."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""
    workers: int | None = None
    """Ray workers that encode. By default, one a GPU if there are several."""
    ray_address: str | None = None
    """A Ray cluster to encode on."""
    json: bool = False
    """Print the index's size, kind and recall, and what changed, as JSON."""
    entities: TextOptions = field(default_factory=TextOptions)
    read: ReadOptions = field(default_factory=ReadOptions)


def check(arguments: Arguments) -> None:
    removing = arguments.remove or bool(arguments.remove_ids)
    if arguments.add + removing + arguments.overwrite > 1:
        raise UserError("give only one of --add, --remove and --overwrite")
    has_input = bool(arguments.data or arguments.text)
    if not has_input and not arguments.remove_ids:
        raise UserError("give marked sentences with --data, or raw documents with --text")
    if has_input and removing and not arguments.remove:
        raise UserError("--remove-ids takes no input; add --remove to remove the input's rows too")
    if arguments.workers is not None and arguments.workers < 1:
        raise UserError("--workers must be at least 1")
    check_readable(arguments.data)
    if arguments.text:
        arguments.entities.check(arguments.text)
    for path in [*arguments.data, *arguments.text]:
        if arguments.out.resolve().is_relative_to(path.resolve()):
            raise UserError(f"the index would be read as a part of {path}; choose an --out outside it")
    layout.check_writable(arguments.out)
    if arguments.add or removing:
        layout.check_index(arguments.out)
    elif not arguments.model:
        raise UserError("a new index needs --model")
    if arguments.model:
        check_model(arguments.model)
    if arguments.ray_address or (arguments.workers or 1) > 1:
        from relspace.runtime.ray_session import check_cluster, require_pretraining_extra

        require_pretraining_extra("ray")
        check_cluster(arguments.ray_address)


def source_of(arguments: Arguments) -> str:
    """Equal for two runs of one command, while its files are unchanged."""
    named = [arguments.model, arguments.entities.names, arguments.read.label_names]
    paths = [*arguments.data, *arguments.text, *(Path(each) for each in named if each)]
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return layout.digest(repr([stamps, paths, arguments.memory, arguments.entities, arguments.read]))


def instances_of(arguments: Arguments) -> Iterator[Instance]:
    from relspace.data.reading import read_instances

    if arguments.data:
        yield from read_instances(arguments.data, arguments.read)
    if arguments.text:
        from relspace.extraction.candidates import Candidates

        candidates = Candidates(arguments.text, arguments.entities, arguments.device)
        yield from (candidate.instance for candidate in candidates)
        print(candidates.summary(), file=sys.stderr)


def change(arguments: Arguments, budget: int | None) -> dict[str, int]:
    building, source = not (arguments.add or arguments.remove or arguments.remove_ids), source_of(arguments)
    if building and layout.holds_index(arguments.out) and not arguments.overwrite:
        if layout.is_index(arguments.out) and layout.read_index_manifest(arguments.out)["source"] == source:
            return {}
        raise UserError(f"{arguments.out} already holds an index; use --add, --overwrite or another --out")
    from relspace.data.formats.source import peek

    _, instances = peek(instances_of(arguments), 1)  # most bad files show here, before the slow imports
    from relspace.model.folder.stored import load_model
    from relspace.retrieval.building import IndexWriter
    from relspace.retrieval.encoding import Placement
    from relspace.retrieval.keys import Filter, key, pair_key

    writer = IndexWriter(
        arguments.out, Placement(arguments.device, arguments.workers, arguments.ray_address), budget
    )
    if building:
        writer.build(load_model(str(arguments.model)), instances, source)
    elif arguments.add:
        writer.add(instances, arguments.model)
    else:
        writer.remove(Filter(((*map(pair_key, instances), *(key("id", id) for id in arguments.remove_ids)),)))
    return asdict(writer.changes)


def run(arguments: Arguments) -> None:
    budget = parse_size(arguments.memory) if arguments.memory else None
    check(arguments)
    with layout.sole_writer(arguments.out):
        changes = change(arguments, budget)
        summary = layout.summary(layout.read_index_manifest(arguments.out))
    if arguments.json:
        print(
            json.dumps(
                {**summary, **dict.fromkeys(("added", "resumed", "already_there", "removed"), 0), **changes}
            )
        )
        return
    done = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in changes.items() if count)
    kind = "exact search" if summary["kind"] == "Flat" else f"compressed, recall@10 {summary['recall']:.3f}"
    memory = f"{summary['memory_bytes'] / 2**20:,.1f} MB in memory"
    print(f"{arguments.out}: {summary['rows']:,} rows ({done or 'no change'}), {kind}, {memory}")
