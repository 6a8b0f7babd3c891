"""`encode` and `predict` against OpenVINO and ONNX Runtime, on many sentences and on one.

python -m benchmarks.inference.sentences [--model M] [--sentences N] [--peers NAME...] [--converted FOLDER]

All run on one thread and are timed by CPU time, in turns, so that other work on the machine slows all alike.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
import torch
import tyro

import relspace
from benchmarks.data import files_of
from benchmarks.inference.peers import PEERS, Runner, encoder_runtimes, peer_vectors
from benchmarks.timing import cpu_clocked
from relspace.data.instance import Instance
from relspace.data.marked_text import to_marked
from relspace.data.reading import read_instances
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.model.vectors import unit

TURN, CALIBRATION_ROWS, TRAINING_ROWS = 32, 128, 32
Work = Callable[[list[Instance]], object]


def in_turns(contenders: dict[str, Work], parts: list[list[Instance]]) -> dict[str, tuple[list[float], list]]:
    """Each one's seconds and results, part by part, after a part to warm up on."""
    found: dict[str, tuple[list[float], list]] = {name: ([], []) for name in contenders}
    for number, part in enumerate([parts[0][:4], *parts]):
        for name, work in contenders.items():
            for kept, value in zip(found[name], cpu_clocked(lambda: work(part)), strict=True):  # noqa: B023
                kept += [value] * bool(number)
    return found


def over_http(index: Path, rows: list[Instance]) -> dict[str, float]:
    """The server's and the client's CPU milliseconds for a request of one sentence."""
    words, found = [sys.executable, "-m", "relspace", "serve", "--index", str(index), "--port", "0"], {}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not (port := re.search(r":(\d+)$", line := server.stderr.readline())):
                sys.exit(line)
            with closing(HTTPConnection("127.0.0.1", int(port[1]), timeout=60)) as connection:

                def ask(path: str, some: list[Instance]) -> float:
                    both = psutil.Process(), psutil.Process(server.pid)
                    before = sum(sum(each.cpu_times()[:2]) for each in both)
                    for row in some:
                        body = json.dumps({"sentences": [to_marked(row)]})
                        connection.request("POST", path, body, {"Content-Type": "application/json"})
                        json.load(response := connection.getresponse())
                        assert response.status == 200
                    return 1000 * (sum(sum(each.cpu_times()[:2]) for each in both) - before) / len(some)

                for path in ("/encode", "/classify"):
                    ask(path, rows[:2])
                    found[f"relspace POST {path}"] = ask(path, rows)
        finally:
            server.terminate()
    return found


def main(
    model: str = DEFAULT_ENCODER,
    sentences: int = 10_000,
    single: int = 200,
    peers: tuple[str, ...] = tuple(PEERS),
    converted: Path | None = None,
) -> None:
    """Args:
    sentences: How many are encoded in batches.
    single: How many of them are also encoded one by one.
    converted: Keeps the peers' forms of this model for the next run.
    """
    torch.set_num_threads(1)
    every = list(read_instances(files_of("Wiki80")))
    drawn = [every[row] for row in np.random.default_rng(0).permutation(len(every))]
    rows, others = drawn[:sentences], drawn[-CALIBRATION_ROWS:]
    with tempfile.TemporaryDirectory() as scratch:
        ours = relspace.train_classifier(
            others[:TRAINING_ROWS], model=model, head="class-means", epochs=0, device="cpu"
        )
        runtimes = encoder_runtimes(ours, others, converted or Path(scratch))
        lengths = ours.tokenizer(rows).lengths + 6
        print(f"{model} in {ours.precision}; {len(rows):,} Wiki80 sentences of {lengths.mean():.1f} tokens")

        def peer(run: Runner) -> Work:
            return lambda part: peer_vectors(run, ours, part)

        contenders = {"relspace encode": ours.encode, "relspace predict": ours.predict}
        contenders |= {name: peer(PEERS[name](runtimes)) for name in peers}
        # In order of length, as if the peers had sorted all the sentences, and had little padding.
        ordered = [rows[row] for row in np.argsort(lengths, kind="stable")]
        many = in_turns(contenders, [ordered[at : at + TURN] for at in range(0, len(rows), TURN)])
        one = in_turns(contenders, [[row] for row in rows[:single]])
        step = max(1, len(rows) // single)
        exact = unit(relspace.load(ours, "cpu", "fp32").encode(ordered[::step]))
        print(f"{'':30}{'a second':>9}{'ratio':>7}{'one, ms':>9}  mean and least cosine to fp32")
        for name, (seconds, results) in many.items():
            ratio = sum(seconds) / sum(many["relspace encode"][0])
            line = f"{name:30}{len(rows) / sum(seconds):9.1f}{ratio:7.2f}{1000 * np.mean(one[name][0]):9.1f}"
            if name != "relspace predict":
                cosines = (unit(np.concatenate(results)[::step]) * exact).sum(1)
                line += f"  {cosines.mean():.4f} {cosines.min():.4f}"
            print(line, flush=True)
        relspace.build_index(others[:TRAINING_ROWS], index := Path(scratch) / "index", ours, device="cpu")
        for name, milliseconds in over_http(index, rows[:single]).items():
            print(f"{name:46}{milliseconds:9.1f}")


if __name__ == "__main__":
    tyro.cli(main)
