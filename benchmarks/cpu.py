"""relspace against its peers on the CPU, with the ratio that each row aims for. See docs/performance.md.

python -m benchmarks.cpu [--only ROW...] [--model FOLDER] [--json]
"""

import sys
from functools import partial

from benchmarks import suite
from benchmarks.rows import commands, cpu_training, encoding, finetuning, kernels, pretraining
from benchmarks.rows.encoding import Texts
from benchmarks.rows.pretraining import Work

STOCK = {"stock fp32": 3.0, "stock bf16": 1.1}
TUNED = dict.fromkeys(["tuned", "tuned, in length buckets"])
TWICE = TUNED | {"tuned": 2.0}
FINETUNE = partial(
    finetuning.step, targets=dict.fromkeys(["stock", "stock, in length buckets"]), model="small"
)

ROWS: suite.Rows = {
    "encode": partial(encoding.encode, texts=Texts(512), targets=STOCK),
    "index": partial(encoding.index, texts=Texts(512), targets=STOCK),
    "encode-chemprot": partial(encoding.encode, texts=Texts(192, "ChemProt", limit=512), targets=STOCK),
    "encode-roberta": partial(encoding.encode, texts=Texts(256, model="roberta"), targets=STOCK),
    "pretrain-64": partial(pretraining.step, work=Work(64, 100, model="small"), targets=TUNED),
    "pretrain-256": partial(pretraining.step, work=Work(256, 40, model="small"), targets=TUNED),
    "pretrain-base": partial(cpu_training.step, work=Work(64, 5), targets=TWICE, least_share=0.6),
    "pretrain-narrow": partial(
        cpu_training.step, work=Work(128, 7, model="narrow"), targets=TWICE, least_share=0.5
    ),
    "pretrain-precision": partial(cpu_training.precisions, work=Work(16, 36)),
    "short-job": partial(pretraining.short_job, work=Work(64, 100, model="small")),
    "finetune-16": partial(FINETUNE, batch=16, count=4096),
    "finetune-64": partial(FINETUNE, batch=64),
    "contrastive": partial(kernels.contrastive, rows=4096, width=256, targets={"eager": None}),
    "cross-entropy": partial(kernels.cross_entropy, rows=1200, width=128, targets={"eager": None}),
    "sampler": partial(pretraining.sampler, work=Work(1024, model="small")),
    "help": commands.answers,
}

if __name__ == "__main__":
    sys.exit(suite.main(ROWS, "cpu"))
