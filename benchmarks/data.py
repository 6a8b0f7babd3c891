"""The public data sets that the benchmarks run on."""

import os
from pathlib import Path

DATA = Path(os.environ.get("RELSPACE_DATA", Path(__file__).parents[2] / "shared" / "data"))

SETS = {
    "Wiki80": ["wiki80/train_0.1.txt.gz", "wiki80/dev.txt.gz"],
    "ChemProt": ["chemprot/train.txt.gz", "chemprot/dev.txt", "chemprot/test.txt"],
    "T-REx and FewRel": ["leak_free/trex_pretrain.jsonl.gz", "leak_free/fewrel64_train.jsonl.gz"],
}


def files_of(name: str) -> list[Path]:
    return [DATA / file for file in SETS[name]]
