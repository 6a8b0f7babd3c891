"""The data tables beside this file. Each explains its columns in its first lines."""

from pathlib import Path


def table_lines(name: str) -> list[str]:
    lines = (Path(__file__).parent / name).read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def table_rows(name: str, columns: int) -> list[list[str]]:
    """Cells are set apart by a bar between spaces, and empty ones at the end may be left out."""
    rows = [line.replace(" | | ", " |  | ").split(" | ") for line in table_lines(name)]
    return [row + [""] * (columns - len(row)) for row in rows]


def items(cell: str) -> list[tuple[str, bool]]:
    """Each item of a cell, and whether a < reverses it."""
    return [(item.removeprefix("<"), item.startswith("<")) for item in cell.split("; ") if item]
