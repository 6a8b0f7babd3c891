"""Which kind of FAISS index suits a number of rows and a memory budget."""

import math
import re
from dataclasses import dataclass

import psutil

from relspace.errors import UserError, flag

MOST_EXACT_ROWS = 20_000
FEWEST_COMPRESSED_ROWS = 1_000
UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


@dataclass(frozen=True)
class Plan:
    """Inverted lists of 4-bit product codes over `reduced` principal components."""

    lists: int
    reduced: int
    refine_bits: int
    """A second code, with this many bits for each of the full vector's numbers, re-ranks. 0 for none."""

    @property
    def factory(self) -> str:
        refine = f",Refine(SQ{self.refine_bits})" if self.refine_bits else ""
        return f"PCAR{self.reduced},IVF{self.lists},PQ{self.reduced // 2}x4fs{refine}"

    @property
    def code_bytes(self) -> int:
        return self.reduced // 4

    def memory(self, rows: int, dimension: int) -> int:
        row = self.code_bytes + 8 + math.ceil(dimension * self.refine_bits / 8)
        # A list is padded to a multiple of 32 codes.
        return rows * row + 4 * self.reduced * (self.lists + dimension) + 32 * self.lists * self.code_bytes


def default_budget() -> int:
    return psutil.virtual_memory().total // 2


def parse_size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])i?b?", text.strip().lower())) or not float(
        match[1]
    ):
        raise UserError(f"{flag('memory')} {text!r} is not a size such as 500MB or 4GB")
    return int(float(match[1]) * UNITS[match[2]])


def choose_plan(rows: int, dimension: int, budget: int) -> Plan | None:
    """The most accurate plan that fits, or None for exact search."""
    least = 4 * rows * dimension
    if rows <= MOST_EXACT_ROWS and least <= budget:
        return None
    if rows >= FEWEST_COMPRESSED_ROWS:
        lists = round(2.5 * math.sqrt(rows))
        reduced = min(dimension, max(128, min(dimension // 4, 512))) // 8 * 8
        plans = [Plan(lists, reduced, bits) for bits in (4, 0)] + [Plan(lists, reduced // 2, 0)]
        for plan in plans:
            if (least := plan.memory(rows, dimension)) <= budget:
                return plan
    raise UserError(f"{rows:,} rows need at least {math.ceil(least / 2**20):,} MB; raise {flag('memory')}")
