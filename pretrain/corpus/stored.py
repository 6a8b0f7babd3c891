"""The tokenised corpus: flat arrays on disk, which samplers share through memory maps."""

from pathlib import Path
from typing import Any

import numpy as np

from relspace.errors import UserError
from relspace.model.inputs.tokenizing import Tokenized
from relspace.runtime.manifest import read_manifest

FORMAT_VERSION = 1
MANIFEST = "corpus.json"
NO_RELATION = -1

# A sentence with several labels has a row for each. Entities and sentences are known by their hashes.
FACT = np.dtype([("head", "<u8"), ("tail", "<u8"), ("sentence", "<u8"), ("relation", "<i4")])
PLACE = np.dtype("<i8")
ARRAYS = {
    "tokens": np.dtype("<i4"),
    "cuts": np.dtype((PLACE, 6)),
    "facts": FACT,
    # Rows, relation after relation, in the order and numbers of the manifest's `relations`.
    "by_relation": PLACE,
    # For MTB: rows, entity pair after entity pair, and where each pair's rows and positives end.
    "by_pair": PLACE,
    "pair_ends": PLACE,
    "positive_ends": PLACE,
    # For MTB: entity pairs, in runs that share their head or their tail, and where each run ends.
    "neighbours": PLACE,
    "neighbour_ends": PLACE,
}


def array_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


FILES = (MANIFEST, *(array_path(Path(), name).name for name in ARRAYS))


def is_corpus(path: Path) -> bool:
    return (path / MANIFEST).is_file()


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.manifest: dict[str, Any] = read_manifest(folder / MANIFEST, FORMAT_VERSION, "corpus")
        self.relations: dict[str, int] = self.manifest["relations"]
        self.arrays = {name: self._map(name) for name in ARRAYS}
        self.sentences = Tokenized(self.arrays["tokens"], self.arrays["cuts"])

    def __reduce__(self) -> tuple[type["Corpus"], tuple[Path]]:
        return Corpus, (self.folder,)

    def _map(self, name: str) -> np.ndarray:
        path, size = array_path(self.folder, name), self.manifest["bytes"][name]
        if not path.is_file() or path.stat().st_size != size:
            raise UserError(f"the corpus is damaged: {path} should have {size:,} bytes; prepare it again")
        return np.asarray(np.memmap(path, ARRAYS[name], "r")) if size else np.empty(0, ARRAYS[name])

    def provenance(self) -> dict[str, Any]:
        """Where the sentences came from and what was kept out, for the model card."""
        told = ("instances", "without_relation", "inputs", "merged", "left_out", "reading", "sha256")
        facts = {name: self.manifest[name] for name in told if self.manifest[name]}
        return {"relation_count": sum(size > 1 for size in self.relations.values()), **facts}

    def summary(self) -> str:
        facts = self.manifest
        parts = [f"{facts['instances']:,} instances of {self.provenance()['relation_count']:,} relations"]
        if facts["without_relation"]:
            parts.append(f"{facts['without_relation']:,} without a relation, which only mtb and phrases use")
        parts += [f"left out, {reason}: {count:,}" for reason, count in facts["left_out"].items()]
        return "; ".join(filter(None, [*parts, facts["reading"]]))

    def check_tokenizer(self, fingerprint: str, model: str) -> None:
        if self.manifest["tokenizer"] != fingerprint:
            raise UserError(
                f"{self.folder} was prepared for {self.manifest['model']}, whose tokenizer is not "
                f"that of {model}; prepare it again"
            )


def check_relation_sizes(sizes: list[int]) -> None:
    usable = sum(size >= 2 for size in sizes)
    if usable == 0:
        raise UserError("no relation in the data has two usable sentences, so there is no pair to train on")
    if usable == 1:
        raise UserError("only one relation in the data has two usable sentences; contrast needs a second")
