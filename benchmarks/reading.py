"""Wall time and peak memory of `relspace convert` and `inspect` on T-REx sentences in each container.

python -m benchmarks.reading [--copies N]
"""

import argparse
import csv
import tempfile
from pathlib import Path

import orjson

from benchmarks.data import DATA
from benchmarks.timing import run_module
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


def measure(rows: int, command: str, file: Path, *flags: object) -> None:
    use = run_module("relspace", command, file, *flags)
    figures = f"{use.cpu_seconds:6.1f} CPU s {use.own_memory / 1e6:5.0f} MB"
    print(f"{command} {file.name:<14}{rows:>10,} rows {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=1)
    copies = parser.parse_args().copies
    with tempfile.TemporaryDirectory() as scratch:
        rows = write_files(folder := Path(scratch), copies)
        sizes = dict.fromkeys(("lines.jsonl", "array.json", "table.csv", "table.parquet"), rows)
        for name, size in (sizes | {"table.xlsx": WORKBOOK_ROWS}).items():
            measure(size, "convert", folder / name, "--out", folder / "out.jsonl", "--overwrite")
        measure(rows, "inspect", folder / "lines.jsonl")


if __name__ == "__main__":
    main()
