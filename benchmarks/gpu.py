"""relspace against its peers on one GPU, with the ratio that each row aims for. See docs/performance.md.

python -m benchmarks.gpu [--only ROW...] [--model FOLDER] [--json]
"""

import sys
from functools import partial

from benchmarks import rows_commands, rows_encoding, rows_finetuning, rows_kernels, rows_pretraining, suite
from benchmarks.peers_pretraining import PEERS
from benchmarks.rows_encoding import COMPRESSING, Texts
from benchmarks.rows_pretraining import Work

HEADLINE = Work(1024, steps=200)
STRONG_PEERS = dict.fromkeys(["tuned", "tuned, in length buckets", "pushed"])
COMPILER = {"torch.compile": 1.0}


def pretrain(work: Work, targets: dict[str, float | None] = STRONG_PEERS, **more: Work) -> partial[None]:
    return partial(rows_pretraining.step, work=work, targets=targets, **more)


def contrastive(rows: int, target: float) -> partial[None]:
    return partial(rows_kernels.contrastive, rows=rows, targets={"torch.compile": target, "eager": None})


def finetune(batch: int) -> partial[None]:
    return partial(rows_finetuning.step, batch=batch, targets={"stock": 3, "stock, compiled": 3})


def encode(texts: Texts, target: float | None = None) -> partial[None]:
    return partial(rows_encoding.encode, texts=texts, targets={"stock bf16": target})


# The weightiest come first, in case the time runs out.
ROWS: suite.Rows = {
    "pretrain-1024": pretrain(HEADLINE, dict.fromkeys(PEERS, 1.5) | {"tuned": 2.5}),
    "pretrain-64": pretrain(Work(64, steps=600), dict.fromkeys(PEERS) | {"tuned": 3}),
    "contrastive-16384": contrastive(16384, 1.5),
    "contrastive-32768": contrastive(32768, 1.5),
    "contrastive-memory": partial(rows_kernels.contrastive, rows=131072, targets={}),
    "encode": encode(Texts(100_000), 2),
    "index": partial(rows_encoding.index, texts=Texts(100_000), targets={"stock bf16": 2, COMPRESSING: None}),
    "finetune-16": finetune(16),
    "finetune-64": finetune(64),
    "pretrain-4096": pretrain(Work(4096, steps=60), smaller=HEADLINE),
    "short-job": partial(rows_pretraining.short_job, work=Work(256, steps=300)),
    "contrastive-512": contrastive(512, 1),
    "contrastive-4096": contrastive(4096, 1),
    "kernel-gelu": partial(rows_kernels.gelu, targets=COMPILER),
    "kernel-residual-norm": partial(rows_kernels.residual_norm, targets=COMPILER),
    "kernel-cross-entropy": partial(rows_kernels.cross_entropy, rows=4096, width=768, targets=COMPILER),
    "fused-encoder": partial(rows_pretraining.fused_encoder, work=HEADLINE),
    "other-chemprot-128": pretrain(Work(512, 100, "ChemProt", limit=128)),
    "other-chemprot-512": pretrain(Work(128, 200, "ChemProt", limit=512)),
    "other-roberta": pretrain(Work(1024, 100, model="roberta")),
    "other-large": pretrain(Work(512, 100, model="large")),
    "other-encode-chemprot": encode(Texts(10_000, "ChemProt", limit=512)),
    "other-encode-roberta": encode(Texts(50_000, model="roberta")),
    "other-encode-large": encode(Texts(50_000, model="large")),
    "sampler": partial(rows_pretraining.sampler, work=HEADLINE),
    "help": rows_commands.answers,
}

if __name__ == "__main__":
    sys.exit(suite.main(ROWS, "cuda"))
