"""How well an index finds rows with a query's own label."""

from itertools import tee
from typing import Any

from relspace.data.inputs import Data
from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row
from relspace.errors import UserError
from relspace.retrieval.index import Index
from relspace.retrieval.votes import labels_of
from relspace.runtime.arguments import take
from relspace.runtime.progress import Progress
from relspace.runtime.result import Result


def _is_itself(hit: Record, query: Instance) -> bool:
    spans = [query.head.start, query.head.end, query.tail.start, query.tail.end]
    return hit["text"] == query.text and hit["h"]["pos"] + hit["t"]["pos"] == spans


def evaluate(index: Index, queries: Data, k: int = 10, **options: Any) -> Result:
    """P@k and MRR within the first k, in percent. A query that is in the index does not find itself.

    Args:
        index: From `relspace.open_index`.
        queries: Labelled rows: a path, dicts, instances, a DataFrame or a Dataset.
        k: How many hits count.
        **options: The filters of `Index.search`, and the fields of `ReadOptions`.

    Example:
        >>> evaluate(relspace.open_index("index"), "test.csv").score
    """
    rows = read_every_row(queries, take(ReadOptions, options), labelled=True, name="queries")
    if not any(map(labels_of, index.sample(1000))):
        raise UserError(f"the rows of {index.folder} have no labels to compare with")
    count, precision, reciprocal_rank = 0, 0.0, 0.0
    rows, ahead = tee(rows)
    with Progress("searching") as progress:
        for query, hits in zip(rows, index.search_many(ahead, k + 1, **options), strict=True):
            while len(others := [hit for hit in hits if not _is_itself(hit, query)]) < k < len(hits):
                more = index.search(query, 2 * len(hits), **options)
                if len(more) == len(hits):
                    break
                hits = more
            right = [not set(query.labels).isdisjoint(labels_of(hit)) for hit in others[:k]]
            if any(right):
                precision += sum(right) / len(right)
                reciprocal_rank += 1 / (1 + right.index(True))
            count += 1
            progress.advance()
    if not count:
        raise UserError("there are no queries to evaluate")
    score, mrr = round(100 * precision / count, 2), round(100 * reciprocal_rank / count, 2)
    return Result({"metric": f"P@{k}", "score": score, "mrr": mrr, "queries": count})
