"""Bag-level extraction on Re-DocRED's same-sentence pairs: scores, and speed against a padded PCNN+ATT.

python -m benchmarks.glore_bags scores FOLDER [ENCODER]
python -m benchmarks.glore_bags speed FOLDER

FOLDER keeps the parsed files and the path encoders between runs. Without ENCODER, the PCNN is scored.
"""

import json
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.data import DATA
from benchmarks.timing import PeakMemory, clocked
from relspace.apps.output.bags import plot_rankings
from relspace.data.formats.entity_pairs import docred_pair
from relspace.data.json_lines import write_instances
from relspace.data.reading import read_instances
from relspace.glore.bags.data import Bags
from relspace.glore.bags.options import BagOptions
from relspace.glore.bags.paths import learn_path_encoder
from relspace.glore.bags.training import BagJob, labels_of, train_bags
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.paths.parsing import with_parses
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model

SEEDS, TRAINING_DOCUMENTS, PARTS = (42, 43, 44), 400, ("train", "dev", "test")
ENCODER = BagOptions(epochs=3, lr=1e-3)
LONGEST, BATCH, ROUNDS = 128, 64, 2


def read_parts(folder, paths):
    """The first 400 documents of the public dev file train, and the other 100 choose."""
    if not (folder / "test.jsonl").exists():
        dev, test = (
            list(with_parses(read_instances(DATA / "redocred" / f"{name}_revised.json.gz")))
            for name in ("dev", "test")
        )
        documents = [docred_pair(each)[0] for each in dev]
        cut = documents.index([*dict.fromkeys(documents)][TRAINING_DOCUMENTS])
        for name, rows in zip(PARTS, (dev[:cut], dev[cut:], test), strict=True):
            write_instances(folder / f"{name}.jsonl", rows)
    train, dev, test = (Bags.of(read_instances(folder / f"{name}.jsonl"), paths) for name in PARTS)
    return train.apart_from(dev.sentences + test.sentences), dev, test


def scores(folder, source=None):
    (train, dev, test), runs = read_parts(folder, True), []
    job = BagJob(load_model(source), ENCODER) if source else BagJob()
    for seed in SEEDS:
        if not (paths := folder / f"paths-{seed}").exists():
            learn_path_encoder(train, labels_of(train), seed=seed).save(paths)
        model = train_bags(replace(job, paths=PathEncoder.load(paths)), train, dev, seed)
        rankings = model.evaluate(test)
        runs.append({name: ranking.figures() for name, ranking in rankings.items()})
        print(json.dumps({"seed": seed, "test": runs[-1], "training": model.training}), flush=True)
        if seed == SEEDS[0]:
            plot_rankings(folder / ("encoder.png" if source else "pcnn.png"), rankings)
    for name, figures in runs[0].items():
        spreads = {key: np.percentile([run[name][key] for run in runs], [50, 0, 100]) for key in figures}
        print(
            name,
            *("{} {:.1f} ({:.1f} to {:.1f})".format(key, *each) for key, each in spreads.items()),
            sep="; ",
        )


class PaddedPcnn(nn.Module):
    """OpenNRE's design, but padded only to a batch's longest sentence, and with no loop over bags."""

    def __init__(self, bags, outputs):
        super().__init__()
        texts = {each.text for each in bags.sentences}
        counts = Counter(word for text in texts for word in text.lower().split())
        self.numbers = {word: i for i, word in enumerate((w for w, n in counts.items() if n > 1), 2)}
        self.words = nn.Embedding(len(self.numbers) + 2, 50, padding_idx=0)
        self.offsets = nn.ModuleList(nn.Embedding(2 * LONGEST, 5) for _ in "ht")
        self.filters, self.output = nn.Conv1d(60, 230, 3, padding=1), nn.Linear(690, outputs)
        self.diagonal = nn.Parameter(torch.ones(690))

    def tokenize(self, bags):
        ids, known = np.zeros((len(bags.sentences), LONGEST), np.int64), self.numbers
        for row, each in zip(ids, bags.sentences, strict=True):
            words = [known.get(word, 1) for word in each.text.lower().split()[:LONGEST]]
            row[: len(words)] = words
        starts = [[s.text.count(" ", 0, each.start) for each in (s.head, s.tail)] for s in bags.sentences]
        return torch.from_numpy(ids), torch.tensor(starts).clamp(max=LONGEST - 1)

    def forward(self, ids, starts):
        device = self.diagonal.device
        ids = ids[:, : (ids > 0).sum(1).max()].to(device)
        offsets = torch.arange(ids.shape[1], device=device) - starts.to(device).T[:, :, None]
        places = [table(each + LONGEST) for table, each in zip(self.offsets, offsets, strict=True)]
        responses = self.filters(torch.cat([self.words(ids), *places], 2).transpose(1, 2))
        piece = (offsets > 0).sum(0).masked_fill(ids == 0, 3)[:, None]
        # max keeps indices for a quick gradient, and amax is quicker without one.
        largest = (lambda x: x.max(2).values) if self.training else (lambda x: x.amax(2))
        pooled = [largest(responses - 100.0 * (piece != each)) for each in range(3)]
        return F.dropout(torch.cat(pooled, 1).relu(), 0.5, self.training)

    def fit(self, bags, labels):
        (ids, starts), device = self.tokenize(bags), self.diagonal.device
        columns = {name: number for number, name in enumerate(labels.outputs)}
        items = np.array([(bag, columns[each]) for bag, some in enumerate(bags.labels) for each in some])
        optimizer = torch.optim.AdamW(self.train().parameters(), 3e-3, fused=True)
        for batch in np.array_split(np.random.default_rng(0).permutation(items), len(items) // BATCH):
            rows = np.concatenate([np.arange(*bags.bounds[bag : bag + 2]) for bag in batch[:, 0]])
            owner = torch.from_numpy(np.repeat(np.arange(len(batch)), bags.sizes[batch[:, 0]])).to(device)
            features, wanted = self(ids[rows], starts[rows]), torch.from_numpy(batch[:, 1]).to(device)
            attention = (features * (self.output.weight[wanted] * self.diagonal)[owner]).sum(1)
            inside = owner == torch.arange(len(batch), device=device)[:, None]
            mixed = torch.where(inside, attention, -torch.inf).softmax(1) @ features
            F.cross_entropy(self.output(F.dropout(mixed, 0.5)), wanted).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def rank(self, bags):
        """Sentences go in batches of like length, then bags in batches of like size."""
        (ids, starts), self.training = self.tokenize(bags), False
        features, table = self.diagonal.new_empty(len(ids), 690), []
        for rows in (ids > 0).sum(1).argsort().split(BATCH if features.is_cpu else 2048):
            features[rows] = self(ids[rows], starts[rows])
        for size in np.unique(bags.sizes):
            for firsts in torch.from_numpy(bags.bounds[:-1][bags.sizes == size]).split(256):
                members = features[firsts[:, None] + torch.arange(size)]
                if size == 1:
                    table.append(self.output(members[:, 0]).softmax(1))
                    continue
                weights = (members @ (self.output.weight * self.diagonal).T).softmax(1)
                table.append(self.output(weights.mT @ members).softmax(2).diagonal(dim1=1, dim2=2))
        return torch.cat(table)[:, :-1].flatten().topk(100).indices.tolist()


def regrouped(bags, sizes):
    """The same sentences in other bags, to time shapes that this data lacks."""
    sizes = sizes[: np.searchsorted(np.cumsum(sizes), len(bags.sentences), side="right")]
    return Bags(bags.sentences[: sizes.sum()], sizes, bags.labels[: len(sizes)])


def speed(folder):
    """From bags of text, so both sides' tokenising is timed. The better of two alternating rounds."""
    (train, dev, test), device = read_parts(folder, False), choose_device()
    train, dev = train.only(np.arange(len(train)) < 8000), dev.only(np.arange(len(dev)) < 100)
    job, labels = BagJob(None, BagOptions(epochs=1)), labels_of(train)
    ours, theirs = train_bags(job, train, dev), PaddedPcnn(train, len(labels.outputs)).to(device)
    large = regrouped(test, np.concatenate([[5000], np.random.default_rng(0).integers(1, 9, 3000)]))
    for name, bags, *sides in (
        ("an epoch", train, lambda: train_bags(job, train, dev), lambda: theirs.fit(train, labels)),
        ("ranking", test, lambda: ours.rank(test), lambda: theirs.rank(test)),
        ("ranking, larger bags", large, lambda: ours.rank(large), lambda: theirs.rank(large)),
    ):
        seconds, peaks = np.zeros((ROUNDS, 2)), np.zeros((ROUNDS, 2))
        for place in np.ndindex(ROUNDS, 2):
            with PeakMemory(device) as memory:
                seconds[place] = clocked(sides[place[1]], device)[0]
            peaks[place] = memory.bytes / 2**20
        (rate, peer), (peak, peer_peak) = len(bags.sentences) / seconds.min(0), peaks.max(0)
        print(
            f"{name}, {len(bags.sentences):,} sentences: relspace {rate:,.0f}/s, {peak:.0f} MiB; "
            f"padded {peer:,.0f}/s, {peer_peak:.0f} MiB ({rate / peer:.2f}x)"
        )
    tenfold = Bags(test.sentences * 10, np.append(np.tile(test.sizes, 9), len(test.sentences)), [])
    with PeakMemory(device) as memory:
        rate = len(tenfold.sentences) / clocked(lambda: ours.rank(tenfold), device)[0]
    print(f"ranking ten copies, one as a single bag: {rate:,.0f}/s, {memory.bytes / 2**20:.0f} MiB")


if __name__ == "__main__":
    {"scores": scores, "speed": speed}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
