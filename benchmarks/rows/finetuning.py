"""The fine-tuning step, against stock transformers."""

import math
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.bench import Bench, Distance, ModelName, largest_cosine_distance
from benchmarks.peers_pretraining import Batch, on_device, padded
from benchmarks.report import OURS, Outcome
from benchmarks.timing import median_time, seconds_per_step
from relspace.finetune.loop import STEPS_BETWEEN_READS
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.recipes import Recipe
from relspace.finetune.supervised import Job, fit, shuffled_batches
from relspace.model.devices import inference_dtype
from relspace.model.folder.stored import load_model
from relspace.model.inputs.marking import mark

DATA, FEWEST_STEPS, READY_BATCHES = "Wiki80", 150, 20


class Clock:
    """Stands in for the run's log, which the loop writes each time that it has waited for the losses."""

    def __init__(self) -> None:
        self.marks = [(time.perf_counter(), 0)]

    def write(self, step: int, **_: float) -> None:
        if step % STEPS_BETWEEN_READS == 0:
            self.marks.append((time.perf_counter(), step))


class StockClassifier(nn.Module):
    def __init__(self, folder: Path, labels: int) -> None:
        from transformers import AutoModel

        super().__init__()
        self.encoder = AutoModel.from_pretrained(folder, add_pooling_layer=False)
        self.head = nn.Linear(2 * self.encoder.config.hidden_size, labels)

    def features(self, batch: Batch) -> Tensor:
        parts = zip(batch["ids"], batch["masks"], strict=True)
        states = [self.encoder(ids, attention_mask=mask)[0].flatten(0, 1) for ids, mask in parts]
        return torch.cat(states)[batch["rows"]].view(-1, self.head.in_features)

    def forward(self, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(self.head(self.features(batch)).float(), batch["labels"])


def step(
    bench: Bench, batch: int, targets: dict[str, float | None], model: ModelName = "base", count: int = 9472
) -> None:
    """`targets` names the peers: eager, in length buckets or compiled."""
    folder, device, rows = bench.model(model), bench.device, bench.instances(DATA, bench.sized(count, 64))
    stored, batch = load_model(folder), bench.sized(batch, 8)
    dtype = inference_dtype("auto", device, stored.config["hidden_size"])
    sentences, marking = stored.vocabulary.tokenizer(rows), stored.vocabulary.marking
    names, labels = np.unique([row.labels[0] for row in rows], return_inverse=True)
    picks = list(islice(shuffled_batches(len(rows), batch, 0), bench.sized(READY_BATCHES, 2)))
    tokens = len(mark(sentences, marking).ids) / len(rows)
    bench.describe(
        f"fine-tuning, {batch} sentences a step, {bench.model_title(model)}, {len(rows):,} of {DATA} "
        f"({tokens:.1f} tokens a sentence)",
        Distance("1 - cosine, in the first batch's vectors", largest_cosine_distance),
        1e-3 if dtype == torch.float32 else 5e-3,
    )

    def ours() -> tuple[Outcome, object]:
        epochs = math.ceil(bench.sized(FEWEST_STEPS, 50) * batch / len(rows))
        job = Job(stored, Recipe(head="linear", epochs=epochs, batch_size=batch), device=str(device))
        fit(job, rows, 0, clock := Clock())
        seconds, _, rounds = seconds_per_step(clock.marks)
        start_up = clock.marks[1][0] - clock.marks[0][0]
        return Outcome("", seconds, rounds, start_up=start_up), our_vectors

    @torch.no_grad()
    def our_vectors() -> np.ndarray:
        return TrainableEncoder(stored, rows, device).eval().features(sentences[picks[0]]).cpu().numpy()

    def ready(pick: np.ndarray, buckets: int) -> Batch:
        packed = mark(sentences[pick], marking).packed()
        groups = np.array_split(np.argsort(packed.lengths), buckets)
        pad = stored.config.get("pad_token_id", 0)
        return on_device(padded(packed, groups, pad) | {"labels": labels[pick]}, device)

    def theirs(name: str) -> tuple[Outcome, np.ndarray]:
        stock = StockClassifier(folder, len(names)).to(device)
        batches = [ready(pick, 2 if "buckets" in name else 1) for pick in picks]
        autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
        with torch.no_grad(), autocast():
            vectors = stock.eval().features(batches[0]).float().cpu().numpy()
        optimizer = torch.optim.AdamW(stock.train().parameters(), 3e-5, fused=True)
        if "compiled" in name:
            stock.compile(dynamic=True)

        def steps() -> None:
            for each in batches:
                with autocast():
                    loss = stock(each)
                loss.backward()
                nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        seconds, rounds, start_up, _ = median_time(steps, device, bench.budget)
        return Outcome("", seconds / len(batches), rounds, start_up=start_up), vectors

    for name, target in {OURS: None, **targets}.items():
        result = bench.enter(name, ours if name == OURS else partial(theirs, name), batch, target)
        bench.rate_against_limit(result, 3 * bench.forward_flops(model, tokens * batch), dtype)
