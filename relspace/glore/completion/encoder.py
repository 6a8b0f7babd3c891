"""The path encoder behind completion, which must know nothing of the dev and test facts."""

import logging
from dataclasses import replace

import numpy as np
from scipy import sparse

from relspace.data.cooccurrence import Cooccurrence
from relspace.data.files import quote
from relspace.errors import UserError, flag, wording
from relspace.glore.completion.data import Knowledge, Multimap, pair_keys
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.encoder.training import fit_path_encoder
from relspace.glore.graph.counted import CountedPairs
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings

# Small enough to train in a minute on a CPU. `relspace glore train` makes one of the paper's size.
OWN_SETTINGS = PathSettings(layers=1, width=64, dimension=128, epochs=30, patience=2, lr=3e-3)
MOST_COMPARED = 100_000
UNCHECKED = "the scores hold only if the path encoder's counts left out dev and test, which it does not show"

log = logging.getLogger(__name__)


def _how_to_exclude() -> str:
    counting = wording(
        "`relspace glore count --exclude DEV TEST`", "count_paths(corpus, exclude=[dev, test])"
    )
    return (
        f"leave out {flag('encoder')}, or make one from {counting} and give those files as {flag('dev')} and "
        f"{flag('test')} (a saved completion model has its split as dev.jsonl and test.jsonl)"
    )


def training_graph(knowledge: Knowledge) -> PathGraph:
    """Paths against training facts. A pair without one is not counted: its fact may be a missing one."""
    facts, text = knowledge.facts["train"], knowledge.text
    fact_pairs, text_pairs = (pair_keys(each[:, 0], each[:, 2]) for each in (facts, text))
    rows, relations = Multimap(fact_pairs, facts[:, 1]).find(text_pairs)
    if not len(rows):
        raise UserError(
            "no training fact has a sentence that runs from its head to its tail, so there is nothing to "
            f"train a path encoder on; give {flag('encoder')}, or {flag('paths', 'conv')}"
        )
    (paths, row_of), (kept, column_of) = (
        np.unique(n, return_inverse=True) for n in (text[rows, 1], relations)
    )
    counts = sparse.csr_array((knowledge.counts[rows], (row_of, column_of)))
    names = knowledge.paths.take(paths).to_pylist(), knowledge.relations.take(kept).to_pylist()
    pairs = CountedPairs.of(knowledge.named(facts[np.isin(fact_pairs, text_pairs)]))
    return PathGraph(Cooccurrence(*names, counts), pairs=pairs)


def own_encoder(knowledge: Knowledge, seed: int = 42, device: str | None = None) -> PathEncoder:
    return fit_path_encoder(training_graph(knowledge), replace(OWN_SETTINGS, seed=seed), device=device)


def check_encoder(encoder: PathEncoder, knowledge: Knowledge) -> None:
    """Refuses an encoder that counted a held-out pair, or is likely to have."""
    held_out = knowledge.named(np.concatenate([knowledge.facts["dev"], knowledge.facts["test"]]))
    if not held_out:
        return
    counted = encoder.counted(held_out)
    if counted is None:
        if knowledge.drawn and set(encoder.relations) & set(knowledge.relations.to_pylist()):
            raise UserError(
                "the path encoder was counted on these relations before the held-out facts were drawn, and "
                f"its graph does not list its pairs; {_how_to_exclude()}"
            )
        log.warning(UNCHECKED)
    elif counted.any():
        raise UserError(
            f"the path encoder has counted the pairs of {counted.sum():,} dev or test facts, such as "
            f"{quote(held_out[counted.argmax()])}; {_how_to_exclude()}"
        )
    elif not np.any(encoder.counted(knowledge.named(knowledge.facts["train"][:MOST_COMPARED]))):
        log.warning(UNCHECKED)  # its corpus may have these entities under other ids
