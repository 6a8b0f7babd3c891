"""The time and memory of `relspace facts` on made-up triples, in a process of its own."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import run_module
from relspace.data.writing import write_rows


def made_up(count: int) -> Iterator[dict[str, object]]:
    """A few entities are common and most are rare, as in real text."""
    draw = random.Random(0)
    for number in range(count):
        head, tail = (f"{kind} {int((count / 2) ** draw.random())}" for kind in ("Person", "Company"))
        text = f"{head}, who spoke on Tuesday about the coming year, has long worked for {tail}."
        spans = [0, len(head)], [len(text) - 1 - len(tail), len(text) - 1]
        h, t = (
            {"name": name, "pos": pos, "type": kind, "document_pos": pos, "full_name": name}
            for name, pos, kind in zip((head, tail), spans, ("PER", "ORG"), strict=True)
        )
        relation, score = f"relation {draw.randrange(8)}", round(draw.random(), 4)
        yield {"text": text, "h": h, "t": t, "relation": relation, "score": score, "id": str(number // 10)}


def measure(count: int, folder: Path) -> dict[str, object]:
    write_rows(source := folder / "triples.jsonl", made_up(count))
    out = folder / "facts.jsonl"
    use = run_module("relspace", "facts", "--data", source, "--out", out, "--overwrite", "--json")
    for path in (source, out):
        path.unlink()
    return json.loads(use.output) | {"CPU seconds": round(use.cpu_seconds), "peak MB": use.own_memory >> 20}
