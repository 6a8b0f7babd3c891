"""`extract` and `index --text` against the same tagger and encoder under OpenVINO, on Re-DocRED's documents.

python -m benchmarks.inference.raw_text [--documents N] [--converted FOLDER]

The peer has relspace's code for all but the two networks, and encodes every ordered pair in batches of like
length. Both run on one thread, are timed by CPU time, and have what they need for one sentence taken off.
"""

import gzip
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import tyro

import relspace
from benchmarks.data import DATA
from benchmarks.inference.peers import Runner, Runtimes, encoder_runtimes, peer_vectors, states_at
from benchmarks.timing import cpu_clocked
from relspace.extraction import tagger
from relspace.extraction.candidates import Candidates
from relspace.extraction.entities import default_tagger
from relspace.extraction.options import DEFAULT_TAGGER, TextOptions
from relspace.model.folder.source import DEFAULT_ENCODER, local_path
from relspace.model.inputs.packing import PackedBatch
from relspace.model.vectors import unit
from relspace.retrieval.library import faiss
from relspace.runtime.process import patched

RELATIONS = [
    "born in",
    "works for",
    "founded by",
    "located in",
    "member of",
    "married to",
    "part of",
    "owned by",
]
ONE_SENTENCE = ["Ada Voss founded Acme."]


class PeerTagger(torch.nn.Module):
    def __init__(self, run: Runner) -> None:
        super().__init__()
        self.run = run

    def forward(self, batch: PackedBatch) -> torch.Tensor:
        return torch.from_numpy(states_at(self.run, batch))


def main(model: str = DEFAULT_ENCODER, documents: int = 1000, converted: Path | None = None) -> None:
    from transformers import AutoModelForTokenClassification

    torch.set_num_threads(1)
    files = [DATA / "redocred" / f"{part}_revised.json.gz" for part in ("dev", "test")]
    texts = [
        " ".join(word for sentence in each["sents"] for word in sentence)
        for file in files
        for each in json.loads(gzip.decompress(file.read_bytes()))
    ][:documents]
    with tempfile.TemporaryDirectory() as scratch:
        ours, kept, out = relspace.load(model, "cpu"), converted or Path(scratch), Path(scratch) / "index"
        encoder = encoder_runtimes(ours, [], kept).openvino()
        names = Runtimes(
            lambda: AutoModelForTokenClassification.from_pretrained(local_path(DEFAULT_TAGGER)),
            [],
            kept / "tagger",
        )
        with patched(tagger, PackedTokenClassifier=lambda *_: PeerTagger(names.openvino())):
            source = default_tagger.__wrapped__("cpu")  # past its cache, which relspace will use
        phrases, spent = ours.encode_phrases(RELATIONS), {}

        def peer(some: list[str]) -> None:
            candidates = Candidates(some, TextOptions(), source=source)
            spent["tagging"], pairs = cpu_clocked(lambda: [each.instance for each in candidates])
            spent["pairs"], vectors = cpu_clocked(lambda: peer_vectors(encoder, ours, pairs))
            np.argwhere(ours.match(vectors, phrases) > 0)
            (flat := faiss.IndexFlatIP(ours.dimension)).add(unit(vectors))
            faiss.write_index(flat, str(Path(scratch) / "flat.faiss"))
            print(candidates.summary())

        jobs: dict[str, Callable[[list[str]], object]] = {
            "relspace extract": lambda some: relspace.extract(some, RELATIONS, model=ours),
            "OpenVINO": peer,
            "relspace index --text": lambda some: relspace.build_index(
                None, out, ours, text=some, overwrite=True, device="cpu"
            ),
        }
        seconds = {}
        for name, job in jobs.items():
            _, fixed, whole = (cpu_clocked(lambda: job(x))[0] for x in (["Bo met Eve."], ONE_SENTENCE, texts))  # noqa: B023
            seconds[name] = whole - fixed
            print(f"{name}: {whole:.2f} s, and {fixed:.2f} s for one sentence", flush=True)
    print(f"of OpenVINO's time, {spent['tagging']:.2f} s tag and {spent['pairs']:.2f} s encode the pairs")
    for name in jobs.keys() - {"OpenVINO"}:
        mirroring = (seconds["OpenVINO"] - spent["pairs"] / 2) / seconds[name]
        print(
            f"{name}: {seconds['OpenVINO'] / seconds[name]:.2f}x, or {mirroring:.2f}x without reversed pairs"
        )


if __name__ == "__main__":
    tyro.cli(main)
