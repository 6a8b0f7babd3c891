import json
from pathlib import Path

from relspace.data.options import ReadOptions
from relspace.pretrain.corpus.prepare import prepare
from relspace.pretrain.corpus.selection import Selection
from relspace.pretrain.settings import CorpusOptions

EXAMPLES = Path(__file__).parents[2] / "examples"


def make_corpus(data, model, out, labelled=True, **options):
    return prepare(
        Selection(data, CorpusOptions(**options), ReadOptions()), str(model), out, labelled=labelled
    )


def write_facts(path, facts):
    """A sentence for each (head, tail, relation); its last word is its row number."""
    with path.open("w") as file:
        for row, (head, tail, relation) in enumerate(facts):
            start = len(head) + 4
            record = {
                "text": f"{head} of {tail} {row}",
                "h": {"pos": [0, len(head)]},
                "t": {"pos": [start, start + len(tail)]},
                "relation": relation,
            }
            file.write(json.dumps(record) + "\n")
    return path


def linked_facts():
    """Entity pairs with 1 to 10 sentences, which share heads and tails."""
    pairs = [(f"h{i % 3}", f"t{i % 4}") for i in range(10)]
    return [(*pair, f"r{i % 3}") for i, pair in enumerate(pairs) for _ in range(i + 1)]
