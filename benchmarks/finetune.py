"""Sentences a second of a classifier's predictions, against the same model in stock transformers.

python -m benchmarks.finetune MODEL LABELLED_FILE [SENTENCES]

The fine-tuning step is a row of `python -m benchmarks.cpu`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from benchmarks.timing import rate_of
from relspace.data.reading import read_instances
from relspace.finetune.classifier import Classifier
from relspace.finetune.recipes import Recipe
from relspace.finetune.supervised import Job, fit
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model
from relspace.model.inputs.marking import mark

BATCH = 32


def stock_rate(source, stored, rows, device):
    """In fp32, in length-sorted batches padded to their longest. Tokenising is not timed."""
    bert = AutoModel.from_pretrained(source, add_pooling_layer=False).to(device).eval()
    bert.resize_token_embeddings(stored.config["vocab_size"], mean_resizing=False)
    head = torch.nn.Linear(2 * bert.config.hidden_size, len({row.labels for row in rows})).to(device)
    marked = mark(stored.vocabulary.tokenizer(rows), stored.vocabulary.marking)
    sentences = torch.from_numpy(marked.ids).split(np.diff(marked.bounds).tolist())
    places = torch.from_numpy(marked.markers[:, ::2] - marked.bounds[:-1, None]).to(device)

    def logits(batch):
        ids = torch.nn.utils.rnn.pad_sequence([sentences[row] for row in batch], True, -1).to(device)
        states = bert(ids.clamp(min=0), attention_mask=ids >= 0).last_hidden_state
        return head(states[torch.arange(len(batch))[:, None], places[batch]].flatten(1).float())

    @torch.no_grad()
    def predict():
        return [logits(batch) for batch in np.argsort(np.diff(marked.bounds)).reshape(-1, BATCH)]

    return rate_of(len(rows), predict, device)


def main(source, path, count=2048):
    rows = list(read_instances(Path(path), labelled=True))
    chosen = np.random.default_rng(0).permutation(len(rows))[: min(int(count), len(rows)) // BATCH * BATCH]
    rows, stored = [rows[row] for row in chosen], load_model(source)
    theirs = stock_rate(source, stored, rows, choose_device())
    classifier = Classifier(fit(Job(stored, Recipe(head="linear", epochs=0)), rows, 0))
    ours = rate_of(len(rows), lambda: classifier.predict(rows), classifier.device)
    print(f"predict: relspace {ours:,.1f}, stock {theirs:,.1f} sentences/s ({ours / theirs:.2f}x)")


if __name__ == "__main__":
    main(*sys.argv[1:])
