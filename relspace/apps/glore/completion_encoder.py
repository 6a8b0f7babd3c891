"""The path encoder behind completion, which must know nothing of the dev and test facts."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from relspace.apps.glore.completion_data import Knowledge, Multimap, pair_keys, unordered_pairs
from relspace.apps.glore.encoder import PathEncoder
from relspace.apps.glore.graph import PathGraph
from relspace.apps.glore.options import PathSettings
from relspace.apps.glore.paths import tokens
from relspace.apps.glore.training import train_path_encoder
from relspace.data.cooccurrence import Cooccurrence
from relspace.data.files import quote
from relspace.errors import UserError

# Small enough to train in a minute on a CPU. `relspace glore train` makes one of the paper's size.
OWN_SETTINGS = PathSettings(layers=1, width=64, dimension=128, epochs=30, patience=2, lr=3e-3)
SAME_CORPUS_SHARE = 0.99
FEWEST_TELLING = 10
HOW_TO_EXCLUDE = (
    "leave out --encoder, or make one from `relspace glore count --exclude DEV TEST` and give those "
    "files as --dev and --test (a saved completion model has its split as dev.jsonl and test.jsonl)"
)


def training_graph(knowledge: Knowledge) -> PathGraph:
    """Paths against training facts. A pair without one is not counted: its fact may be a missing one."""
    facts, text = knowledge.facts["train"], knowledge.text
    relations_of = Multimap(pair_keys(facts[:, 0], facts[:, 2]), facts[:, 1])
    rows, relations = relations_of.find(pair_keys(text[:, 0], text[:, 2]))
    if not len(rows):
        raise UserError(
            "no training fact has a sentence that runs from its head to its tail, so there is nothing to "
            "train a path encoder on; give --encoder, or --paths conv"
        )
    (paths, row_of), (kept, column_of) = (
        np.unique(n, return_inverse=True) for n in (text[rows, 1], relations)
    )
    counts = sparse.csr_array((knowledge.counts[rows], (row_of, column_of)))
    names = knowledge.paths.take(paths).to_pylist(), knowledge.relations.take(kept).to_pylist()
    return PathGraph(Cooccurrence(*names, counts))


def own_encoder(knowledge: Knowledge, seed: int = 42, device: str | None = None) -> PathEncoder:
    return train_path_encoder(training_graph(knowledge), replace(OWN_SETTINGS, seed=seed), device=device)


def _tokens_of(knowledge: Knowledge, triples: np.ndarray) -> set[str]:
    paths = knowledge.paths.take(np.unique(triples[:, 1])).to_pylist()
    return {token for path in paths for token in tokens(path)}


def check_encoder(encoder: PathEncoder, knowledge: Knowledge) -> bool:
    """Refuses an encoder that shows signs of held-out pairs. False if its counts cannot be judged.

    An encoder's vocabulary is that of the paths it counted. So one made from this very text gives itself
    away by a word that only the paths of held-out pairs have.
    """
    facts, text = knowledge.facts, knowledge.text
    held_out = unordered_pairs(np.concatenate([facts["dev"], facts["test"]]))
    if not len(held_out):
        return True
    barred = np.isin(unordered_pairs(text), np.setdiff1d(held_out, unordered_pairs(facts["train"])))
    allowed, known = _tokens_of(knowledge, text[~barred]), set(encoder.ids)
    telling = _tokens_of(knowledge, text[barred]) - allowed
    if len(known & (allowed | telling)) >= SAME_CORPUS_SHARE * len(known):
        if told := sorted(known & telling):
            raise UserError(
                f"the path encoder has counted dev or test pairs: it knows {quote(told[:3])}, "
                f"which only their paths have; {HOW_TO_EXCLUDE}"
            )
        # Knowing none of them is a proof only if there are some, and if the encoder keeps rare words.
        if len(telling) >= FEWEST_TELLING and 2 * len(known) > len(allowed):
            return True
    if knowledge.drawn and set(encoder.relations) & set(knowledge.relations.to_pylist()):
        raise UserError(
            "the path encoder was counted on these relations before the held-out facts were drawn, so it "
            f"may have seen them; {HOW_TO_EXCLUDE}"
        )
    return False
