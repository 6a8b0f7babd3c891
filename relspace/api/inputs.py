"""Reading what the jobs are given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from relspace.data.inputs import Data, paths_in, split_inputs
from relspace.data.instance import Instance
from relspace.data.json_lines import write_instances
from relspace.data.labels import check_spellings
from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row, read_instances
from relspace.errors import flag
from relspace.runtime.arguments import given, only_files


def read_labelled(options: ReadOptions, *, unscored: str = "", **parts: Data | None) -> list[list[Instance]]:
    """Each part's rows, with one spelling for a label. Only the part named `unscored` may lose bad rows."""
    found = {}
    for name, data in parts.items():
        read = read_instances if name == unscored else read_every_row
        found[name] = list(read(data, options, labelled=True, name=name)) if given(data) else []
    check_spellings(**{flag(name): labels_in(rows) for name, rows in found.items()})
    return list(found.values())


def labels_in(*parts: list[Instance]) -> list[str]:
    return list(dict.fromkeys(label for rows in parts for each in rows for label in each.labels))


@contextmanager
def as_files(
    options: ReadOptions, **parts: Data | None
) -> Iterator[tuple[ReadOptions, list[tuple[Path, ...]]]]:
    """For pre-training, which reads files and knows them by their content: each part's, and their options.

    If any rows are in memory, all but the prepared corpora are written to temporary JSON lines."""
    from relspace.pretrain.corpus.stored import is_corpus

    if all(map(only_files, parts.values())):
        yield options, [tuple(paths_in(data)) for data in parts.values()]
        return
    with TemporaryDirectory() as scratch:
        files = []
        for name, data in parts.items():
            inputs = split_inputs(data, name) if given(data) else []
            corpora = [each for each in inputs if isinstance(each, Path) and is_corpus(each)]
            written = []
            if others := [each for each in inputs if not (isinstance(each, Path) and each in corpora)]:
                rows = (
                    read_instances(others, options)
                    if name == "data"
                    else read_every_row(others, options, False)
                )
                write_instances(file := Path(scratch, f"{name}.jsonl"), rows)
                written.append(file)
            files.append((*written, *corpora))
        yield ReadOptions(no_relation=options.no_relation), files
