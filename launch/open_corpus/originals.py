"""The public files that the corpus is made of, pinned by their hashes: found in a folder, or fetched."""

import hashlib
import tarfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from launch.open_corpus.tables import table_lines
from relspace.data.downloads.fetching import receive
from relspace.data.files import open_bytes
from relspace.errors import JobError, UserError
from relspace.runtime.atomic import atomic_file
from relspace.runtime.progress import Progress

FILE_URL = "https://raw.githubusercontent.com/{repository}/{commit}/{source}"
ARCHIVE_URL = "https://codeload.github.com/{repository}/tar.gz/{commit}"


class Original(NamedTuple):
    repository: str
    commit: str
    path: str
    size: int
    sha256: str
    source: str

    @property
    def is_archive(self) -> bool:
        return self.path.endswith(".tar.gz")

    def matches(self, file: Path) -> bool:
        """Compares content, since neither gzip nor GitHub's archives keep to the same bytes."""
        try:
            if self.is_archive:
                content = b"".join(archived_xml(file, self.source))
            else:
                with open_bytes(file) as opened:
                    content = opened.read(self.size + 1)
        except (UserError, tarfile.TarError, EOFError):
            return False
        return hashlib.sha256(content).hexdigest() == self.sha256


def archived_xml(archive: Path, folder: str) -> list[bytes]:
    """The XML files of one folder of an archive, in the order of their names."""
    with tarfile.open(archive) as members:
        files = {
            member.name: file.read()
            for member in members
            if PurePosixPath(member.name).match(f"{folder}/*.xml") and (file := members.extractfile(member))
        }
    return [files[name] for name in sorted(files)]


def pinned_originals() -> Iterator[Original]:
    for line in table_lines("originals.txt"):
        match line.split():
            case [repository, commit]:
                pass
            case [path, size, sha256, source]:
                yield Original(repository, commit, path, int(size), sha256, source)


class Originals:
    """The checked files in `folder`, where any of them may be gzipped."""

    def __init__(self, folder: Path, *, fetch: bool) -> None:
        self.paths: dict[str, Path] = {}
        missing = []
        for original in pinned_originals():
            zipped = folder / f"{original.path}.gz"
            file = self.paths[original.path] = zipped if zipped.is_file() else folder / original.path
            if not file.is_file():
                missing.append(original)
            elif not original.matches(file):
                raise UserError(f"{file} differs from the published file")
        if missing and not fetch:
            raise UserError(f"{folder} lacks {missing[0].path}; leave --data out to fetch the originals")
        if missing:
            with Progress("originals", len(missing), rate_unit="files") as progress:
                for original in missing:
                    _fetch(original, self.paths[original.path])
                    progress.advance(1)

    def all(self, pattern: str) -> list[Path]:
        return [file for path, file in self.paths.items() if fnmatch(path, pattern)]

    def one(self, pattern: str) -> Path:
        (file,) = self.all(pattern)
        return file


def _fetch(original: Original, file: Path) -> None:
    url = (ARCHIVE_URL if original.is_archive else FILE_URL).format(**original._asdict())
    with atomic_file(file) as partial:
        # An archive holds the whole repository, of which the pinned size counts one folder.
        receive(url, partial, original.size * (10 if original.is_archive else 1), lambda _: None)
        if not original.matches(partial):
            raise JobError(f"{url} does not have the pinned SHA-256 and was not kept")
