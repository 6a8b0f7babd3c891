"""A path encoder: embeddings of paths, and their distributions over relations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import torch
from safetensors.torch import load_file

from relspace.data.files import create_bytes
from relspace.data.instance import Instance
from relspace.data.key_table import run_starts, spread
from relspace.errors import UserError
from relspace.glore.encoder.networks import Packed, PathNetwork, Shape
from relspace.glore.folders import PATH_ENCODER
from relspace.glore.graph.counted import CountedPairs
from relspace.glore.graph.pairs import Triple
from relspace.glore.paths.scheme import check_scheme
from relspace.glore.paths.shortest import tokens
from relspace.model.devices import choose_device
from relspace.model.folder.stored import save_tensors
from relspace.runtime.atomic import check_output_file
from relspace.runtime.process import seeded
from relspace.runtime.progress import Progress

WEIGHTS, VOCABULARY = "encoder.safetensors", "vocabulary.txt"
UNKNOWN = 0
PATHS_AT_ONCE = {"cpu": 256, "cuda": 8_192}
PATHS_IN_A_BLOCK = 8_192


class TokenIds(dict[str, int]):
    """An unknown edge such as `<nmod:amid>` stands for its bare label, `<nmod>`."""

    def __missing__(self, token: str) -> int:
        return self.get(token.partition(":")[0] + ">", UNKNOWN) if token.startswith("<") else UNKNOWN


class Tokenised:
    """Paths as token ids. One that is too long keeps its two ends, which lie next to the entities."""

    def __init__(self, paths: Sequence[str], ids: TokenIds, max_length: int) -> None:
        pieces = list(map(tokens, paths))
        for piece in pieces:
            if len(piece) > max_length:
                del piece[(max_length + 1) // 2 : len(piece) - max_length // 2]
        self.lengths = np.fromiter(map(len, pieces), np.intp, len(pieces))
        self.ids = np.fromiter(map(ids.__getitem__, chain.from_iterable(pieces)), np.int64)
        self._starts = np.cumsum(self.lengths) - self.lengths

    def longest_first(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(-self.lengths[rows], kind="stable")]

    def pack(self, rows: np.ndarray, device: torch.device) -> Packed:
        """`rows` must come longest first."""
        starts, lengths = self._starts[rows], self.lengths[rows]
        places, owners = spread(starts, lengths)
        firsts = run_starts(lengths)
        blocks = zip(np.diff(firsts, append=len(rows)).tolist(), lengths[firsts].tolist(), strict=True)
        ids, positions = torch.from_numpy(np.stack([self.ids[places], places - starts[owners]])).to(device)
        return Packed(ids, positions, list(blocks))


class PathEncoder:
    def __init__(
        self,
        shape: Shape,
        vocabulary: Sequence[str],
        relations: Sequence[str],
        scheme: Sequence[str],
        device: str | None = None,
    ) -> None:
        self.shape, self.relations, self.scheme = shape, list(relations), list(scheme)
        self.ids = TokenIds((token, number) for number, token in enumerate(vocabulary, UNKNOWN + 1))
        self.device = choose_device(device)
        self.network = PathNetwork(shape, len(vocabulary) + 1, len(relations)).to(self.device).eval()
        self.report: dict[str, Any] = {}
        """What training measured."""
        self.pairs: CountedPairs | None = None
        """Those of the graph that it was trained on."""

    @property
    def dimension(self) -> int:
        return self.shape.dimension

    def counted(self, held_out: Sequence[Instance | Triple]) -> np.ndarray | None:
        """For each instance or (head, relation, tail), whether the encoder's graph counted its entity pair.

        A True is a leak, if the item is to be scored. Pairs match in either direction and whatever their
        relation, by id or by name, so nothing that `count --exclude` was given is True. The result is None
        if the graph did not record its pairs, as one read from GloRE's lines.
        """
        return self.pairs.holds(held_out) if self.pairs else None

    def embed(self, paths: Sequence[str]) -> np.ndarray:
        """A float32 row for each path."""
        return self._outputs(paths, torch.nn.Identity(), self.dimension)

    def distributions(self, paths: Sequence[str]) -> np.ndarray:
        """A float32 row for each path, with the probability of each of `relations`."""
        head = torch.nn.Sequential(self.network.classifier, torch.nn.Softmax(1))
        return self._outputs(paths, head, len(self.relations))

    def _outputs(self, paths: Sequence[str], head: torch.nn.Module, width: int) -> np.ndarray:
        if isinstance(paths, str):
            raise UserError("give a list of paths, not one string")
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(path, len(numbers)) for path in paths]
        check_scheme(list(numbers), self.scheme, "path encoder")
        tokenised = Tokenised(list(numbers), self.ids, self.shape.max_length)
        outputs = np.empty((len(numbers), width), np.float32)
        with torch.inference_mode():
            for batch, vectors in self.run(tokenised, np.arange(len(numbers))):
                outputs[batch] = head(vectors).cpu().numpy()
        return outputs if len(numbers) == len(rows) else outputs[rows]

    def run(self, tokenised: Tokenised, rows: np.ndarray) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Batches of `rows` with their embeddings."""
        rows, size = tokenised.longest_first(rows), PATHS_AT_ONCE[self.device.type]
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield batch, self.network(tokenised.pack(batch, self.device))

    def embed_blocks(self, paths: Sequence[str]) -> Iterator[tuple[Sequence[str], np.ndarray]]:
        """`embed` for more paths than memory holds vectors, with progress on standard error."""
        with Progress("embedding", len(paths), rate_unit="paths") as progress:
            for start in range(0, len(paths), PATHS_IN_A_BLOCK):
                block = paths[start : start + PATHS_IN_A_BLOCK]
                yield block, self.embed(block)
                progress.advance(len(block))

    def export(self, paths: Sequence[str], out: Path | str, overwrite: bool = False) -> None:
        """Write GloRE's lines, `path v1 v2 ...`, whole or not at all."""
        check_output_file(Path(out), [], overwrite)
        with create_bytes(Path(out)) as file:
            for block, vectors in self.embed_blocks(paths):
                file.writelines(map(embedding_line, block, vectors))

    def save(self, folder: Path | str) -> None:
        fields = {"shape": asdict(self.shape), "relations": self.relations, "scheme": self.scheme}
        with PATH_ENCODER.saving(
            folder, fields | {"has_pairs": bool(self.pairs), "report": self.report}
        ) as partial:
            weights = {name: each.to("cpu", copy=True) for name, each in self.network.state_dict().items()}
            save_tensors(weights, partial / WEIGHTS)
            (partial / VOCABULARY).write_text("".join(f"{token}\n" for token in self.ids), encoding="utf-8")
            if self.pairs:
                self.pairs.save(partial)

    @classmethod
    def load(cls, folder: Path | str, device: str | None = None) -> Self:
        folder, place = Path(folder), str(choose_device(device))
        with PATH_ENCODER.loading(folder) as fields, seeded():
            vocabulary = (folder / VOCABULARY).read_text(encoding="utf-8").split("\n")[:-1]
            self = cls(Shape(**fields["shape"]), vocabulary, fields["relations"], fields["scheme"], place)
            self.network.load_state_dict(load_file(folder / WEIGHTS))
            self.report = fields["report"]
            self.pairs = CountedPairs.load(folder) if fields.get("has_pairs") else None
        return self


def embedding_line(path: str, vector: np.ndarray) -> bytes:
    # orjson writes the shortest text that gives each number back, many times as fast as `format`.
    numbers = orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b" ")
    return b"%b %b\n" % ("_".join(path.split()).encode(), numbers)
