"""Wall time and peak memory of `relspace convert` and `inspect` on T-REx sentences in each container.

python -m benchmarks.reading [--copies N]
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import orjson

from benchmarks.data import DATA
from relspace.data.json_lines import to_record
from relspace.data.reading import read_instances

HEADER = ("text", "relation", "head", "head_start", "head_end", "tail", "tail_start", "tail_end")
WORKBOOK_ROWS = 20_000


def write_files(folder: Path, copies: int) -> int:
    import openpyxl
    import pyarrow.parquet

    records = list(map(to_record, read_instances(DATA / "leak_free" / "trex_pretrain.jsonl.gz")))
    (folder / "lines.jsonl").write_bytes(b"".join(orjson.dumps(r) + b"\n" for r in records) * copies)
    (folder / "array.json").write_bytes(orjson.dumps(records * copies))
    rows = [
        (r["text"], r["relation"], r["h"]["name"], *r["h"]["pos"], r["t"]["name"], *r["t"]["pos"])
        for r in records
    ]
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows * copies])
    table = pyarrow.table(list(zip(*rows, strict=True)), names=HEADER)
    pyarrow.parquet.write_table(pyarrow.concat_tables([table] * copies), folder / "table.parquet")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in [HEADER, *rows[:WORKBOOK_ROWS]]:
        sheet.append(row)
    workbook.save(folder / "table.xlsx")
    return len(rows) * copies


def measure(folder: str, rows: int, command: str, name: str, *flags: str) -> None:
    started = time.perf_counter()
    words = [sys.executable, "-m", "relspace", command, name, *flags]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"relspace {command} {name} failed")
    seconds, megabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6
    print(f"{command} {name:<14}{rows:>10,} rows {seconds:6.1f} s {megabytes:5.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=1)
    copies = parser.parse_args().copies
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory counts what its parent held, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            rows = pool.submit(write_files, Path(folder), copies).result()
        sizes = dict.fromkeys(("lines.jsonl", "array.json", "table.csv", "table.parquet"), rows)
        for name, size in (sizes | {"table.xlsx": WORKBOOK_ROWS}).items():
            measure(folder, size, "convert", name, "--out", "out.jsonl", "--overwrite")
        measure(folder, rows, "inspect", "lines.jsonl")


if __name__ == "__main__":
    main()
