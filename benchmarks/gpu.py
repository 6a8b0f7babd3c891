"""relspace against its peers on one GPU, with the ratio that each row aims for. See docs/performance.md.

python -m benchmarks.gpu [--only ROW...] [--model FOLDER] [--json]
"""

import sys
from functools import partial

from benchmarks import suite
from benchmarks.peers_pretraining import PEERS
from benchmarks.rows import commands, encoding, finetuning, kernels, pretraining
from benchmarks.rows.encoding import COMPRESSING, Texts
from benchmarks.rows.pretraining import Work

HEADLINE = Work(1024, steps=200)
STRONG_PEERS = dict.fromkeys(["tuned", "tuned, in length buckets", "pushed"])
COMPILER = {"torch.compile": 1.0}


def pretrain(work: Work, targets: dict[str, float | None] = STRONG_PEERS, **more: Work) -> partial[None]:
    return partial(pretraining.step, work=work, targets=targets, **more)


def contrastive(rows: int, target: float) -> partial[None]:
    return partial(kernels.contrastive, rows=rows, targets={"torch.compile": target, "eager": None})


def finetune(batch: int) -> partial[None]:
    return partial(finetuning.step, batch=batch, targets={"stock": 3, "stock, compiled": 3})


def encode(texts: Texts, target: float | None = None) -> partial[None]:
    return partial(encoding.encode, texts=texts, targets={"stock bf16": target})


# The weightiest come first, in case the time runs out.
ROWS: suite.Rows = {
    "pretrain-1024": pretrain(HEADLINE, dict.fromkeys(PEERS, 1.5) | {"tuned": 2.5}),
    "pretrain-64": pretrain(Work(64, steps=600), dict.fromkeys(PEERS) | {"tuned": 3}),
    "contrastive-16384": contrastive(16384, 1.5),
    "contrastive-32768": contrastive(32768, 1.5),
    "contrastive-memory": partial(kernels.contrastive, rows=131072, targets={}),
    "encode": encode(Texts(100_000), 2),
    "index": partial(encoding.index, texts=Texts(100_000), targets={"stock bf16": 2, COMPRESSING: None}),
    "finetune-16": finetune(16),
    "finetune-64": finetune(64),
    "pretrain-4096": pretrain(Work(4096, steps=60), smaller=HEADLINE),
    "short-job": partial(pretraining.short_job, work=Work(256, steps=300)),
    "contrastive-512": contrastive(512, 1),
    "contrastive-4096": contrastive(4096, 1),
    "kernel-gelu": partial(kernels.gelu, targets=COMPILER),
    "kernel-feed-forward": partial(kernels.feed_forward, targets=COMPILER),
    "kernel-residual-norm": partial(kernels.residual_norm, targets=COMPILER),
    "kernel-cross-entropy": partial(kernels.cross_entropy, rows=4096, width=768, targets=COMPILER),
    "fused-encoder": partial(pretraining.fused_encoder, work=HEADLINE),
    "other-chemprot-128": pretrain(Work(512, 100, "ChemProt", limit=128)),
    "other-chemprot-512": pretrain(Work(128, 200, "ChemProt", limit=512)),
    "other-roberta": pretrain(Work(1024, 100, model="roberta")),
    "other-large": pretrain(Work(512, 100, model="large")),
    "other-encode-chemprot": encode(Texts(10_000, "ChemProt", limit=512)),
    "other-encode-roberta": encode(Texts(50_000, model="roberta")),
    "other-encode-large": encode(Texts(50_000, model="large")),
    "sampler": partial(pretraining.sampler, work=HEADLINE),
    "help": commands.answers,
}

if __name__ == "__main__":
    sys.exit(suite.main(ROWS, "cuda"))
