"""Sentences a second of fine-tuning and prediction, against the same model in stock transformers.

python benchmarks/finetune.py MODEL LABELLED_FILE [SENTENCES]
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from relspace.data.reading import read_instances
from relspace.finetune.classifier import Classifier
from relspace.finetune.recipes import Recipe
from relspace.finetune.supervised import Job, fit, shuffled_batches
from relspace.model.devices import choose_device, inference_dtype
from relspace.model.folder import load_model
from relspace.model.marking import mark

BATCH = 32


def rate(count, work):
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return count / (time.perf_counter() - started), result


def stock_rates(source, stored, rows, device):
    """Padded to each batch's longest, with fused AdamW and our precision. Tokenising is not timed."""
    bert = AutoModel.from_pretrained(source, add_pooling_layer=False).to(device)
    bert.resize_token_embeddings(stored.config["vocab_size"], mean_resizing=False)
    names, labels = np.unique([row.labels[0] for row in rows], return_inverse=True)
    head = torch.nn.Linear(2 * bert.config.hidden_size, len(names)).to(device)
    parameters = [*bert.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, 3e-5, fused=True)
    marked = mark(stored.vocabulary.tokenizer(rows), stored.vocabulary.marking)
    sentences = torch.from_numpy(marked.ids).split(np.diff(marked.bounds).tolist())
    places = torch.from_numpy(marked.markers[:, ::2] - marked.bounds[:-1, None]).to(device)
    bf16 = inference_dtype("auto", device, bert.config.hidden_size) == torch.bfloat16

    def logits(batch):
        ids = torch.nn.utils.rnn.pad_sequence([sentences[row] for row in batch], True, -1).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16 and bert.training):
            states = bert(ids.clamp(min=0), attention_mask=ids >= 0).last_hidden_state
        return head(states[torch.arange(len(batch))[:, None], places[batch]].flatten(1).float())

    def train():
        bert.train()
        for _, batch in zip(range(len(rows) // BATCH), shuffled_batches(len(rows), BATCH, 0), strict=False):
            torch.nn.functional.cross_entropy(
                logits(batch), torch.from_numpy(labels[batch]).to(device)
            ).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def predict():
        bert.eval()
        return [logits(batch) for batch in np.argsort(np.diff(marked.bounds)).reshape(-1, BATCH)]

    return rate(len(rows), train)[0], rate(len(rows), predict)[0]


def main(source, path, count=2048):
    rows = list(read_instances(Path(path), labelled=True))
    chosen = np.random.default_rng(0).permutation(len(rows))[: min(int(count), len(rows)) // BATCH * BATCH]
    rows, stored = [rows[row] for row in chosen], load_model(source)
    stock = stock_rates(source, stored, rows, choose_device())
    job = Job(stored, Recipe(head="linear", epochs=1, batch_size=BATCH))
    training, model = rate(len(rows), lambda: fit(job, rows, 0))
    classifier = Classifier(model)
    predicting, _ = rate(len(rows), lambda: classifier.predict(rows))
    for name, ours, theirs in zip(("fine-tune", "predict"), (training, predicting), stock, strict=True):
        print(f"{name}: relspace {ours:,.1f}, stock {theirs:,.1f} sentences/s ({ours / theirs:.2f}x)")


if __name__ == "__main__":
    main(*sys.argv[1:])
