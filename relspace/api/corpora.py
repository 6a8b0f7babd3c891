"""Getting data to pre-train on: public sets, distant labels, and the tokenised corpus."""

import io
import re
from pathlib import Path
from typing import IO, Any

import orjson

from relspace.api.inputs import as_files
from relspace.data.downloads.catalog import DATA_SETS
from relspace.data.folders import check_exists
from relspace.data.inputs import Data, paths_in
from relspace.data.options import ReadOptions
from relspace.data.writing import output_format, row_writer
from relspace.errors import UserError, flag
from relspace.model.folder.argument import Model, check_model_argument
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.runtime.arguments import require, take_all
from relspace.runtime.atomic import check_output_folder, output_file
from relspace.runtime.progress import Progress
from relspace.runtime.ray_session import check_cluster
from relspace.runtime.result import Result

GITHUB = "https://raw.githubusercontent.com"


def terms_of(name: str) -> dict[str, str]:
    """`Re-DocRED` and `T-REx` are found as they are usually spelled."""
    for known, data_set in DATA_SETS.items():
        if known.replace("-", "") == re.sub(r"[-_ ]", "", name.lower()):
            source = f"github.com/{data_set.repository} at {data_set.commit}"
            return {"name": known, "source": source, "licence": data_set.licence, "credit": data_set.credit}
    raise UserError(f"unknown data set {name!r}; choose from {', '.join(DATA_SETS)}")


def download(name: str, out: str | Path, *, base_url: str = GITHUB) -> Result:
    """Fetch a public data set from its repository at a pinned commit, and check its hashes.

    Args:
        name: Such as semeval or fewrel.
        out: The folder for its files. Those that are already there and right are not fetched again.
        base_url: The server, or a mirror of it, that answers at BASE_URL/OWNER/REPOSITORY/COMMIT/PATH.

    Returns:
        Its `files`, `source`, `licence` and `credit`.

    Example:
        >>> relspace.download("semeval", "data/semeval").files
    """
    terms = terms_of(name)
    if not re.fullmatch(r"https?://(\[[\da-f:]+\]|[\w.-]+)(:\d+)?(/[!-~]*)?", base_url):
        raise UserError(f"{flag('base_url')} {base_url!r} is not an http:// or https:// address")
    from relspace.data.downloads.fetching import fetch, missing_files

    data_set, folder = DATA_SETS[terms["name"]], Path(out)
    missing = missing_files(data_set, folder)
    with Progress(terms["name"], sum(pinned.size for pinned in missing), rate_unit="bytes") as progress:
        for pinned in missing:
            fetch(data_set, pinned, folder, base_url, progress.advance)
    return Result(
        terms | {"files": [str(folder / each.name) for each in data_set.files], "fetched": len(missing)}
    )


def align(
    text: Data,
    facts: Data,
    out: str | Path | None = None,
    *,
    names: Data | None = None,
    text_field: str | None = None,
    ignore_case: bool = False,
    negatives: float = 0.0,
    seed: int = 0,
    encoding: str | None = None,
    ray_address: str | None = None,
    overwrite: bool = False,
) -> Result:
    """Label each sentence that names both entities of a fact with that fact's relation.

    Args:
        text: Documents: a path, or a list of texts, paths or dicts, or a DataFrame or a Dataset.
        facts: Head, relation and tail: a path, triples, dicts, a DataFrame or a Dataset.
        out: A file for the instances, in the format that its name gives. Without one, they are returned.
        names: Each entity's id and names. Without it, the heads and tails are the names.
        text_field: The field or column that holds a document's text, if it is not `text` or the like.
        ignore_case: Match names in any letter case.
        negatives: The share, from 0 to 1, of a sentence's unrelated entity pairs to label NA.
        seed: Chooses those pairs.
        encoding: Of the files, if it is not UTF-8.
        ray_address: A Ray cluster to run on, whose nodes see the documents at the same path.
        overwrite: Replace `out` if it exists.

    Returns:
        The counts, and the coverage of each of the `relations`. Without `out`, the attribute `rows` has the
        instances as records.

    Example:
        >>> relspace.align(["Ada founded Acme."], [("Ada", "founded", "Acme")]).rows
    """
    require(text=text)
    if not 0 <= negatives <= 1:
        raise UserError(f"{flag('negatives')} is a share from 0 to 1, not {negatives}")
    tables = [path for table in (facts, names) for path in paths_in(table, texts=True)]
    check_exists(*(documents := paths_in(text, texts=True)), *tables)
    for path in (path for path in tables if not path.is_file()):
        raise UserError(f"{path} is not a regular file")
    check_cluster(ray_address)

    def write(file: IO[bytes]) -> dict[str, Any]:
        from relspace.pretrain.align.batch import Sampling
        from relspace.pretrain.align.job import write_aligned

        sampling = Sampling(negatives, seed)
        return write_aligned(
            text, facts, names, file, sampling, text_field, ignore_case, encoding, ray_address
        )

    if out is None:
        report = write(lines := io.BytesIO())
        return Result(report, rows=list(map(orjson.loads, lines.getvalue().splitlines())))
    kind = output_format(Path(out))
    with (
        output_file(Path(out), [*documents, *tables], overwrite) as unfinished,
        row_writer(unfinished, kind) as file,
    ):
        return Result(write(file))


def prepare(
    data: Data,
    out: str | Path,
    model: Model = DEFAULT_ENCODER,
    *,
    exclude: Data | None = None,
    exclude_relations: Data | None = None,
    max_per_pair: int | None = None,
    unlabelled: bool = False,
    ray_address: str | None = None,
    **options: Any,
) -> Result:
    """Tokenise a pre-training corpus once, for any number of runs.

    Args:
        data: Labelled rows (a path, dicts, a DataFrame or a Dataset), and any corpora to join.
        out: A new folder for the corpus.
        model: The encoder whose tokenizer is used: a folder, a hub name or a loaded model.
        exclude: Evaluation rows whose sentences and entity pairs must not be trained on.
        exclude_relations: Like `exclude`, and these rows' relations are kept out too.
        max_per_pair: The most sentences that one entity pair may give to one relation.
        unlabelled: Accept rows without labels, which only the mtb recipe can train on.
        ray_address: HOST:PORT of a Ray cluster for a large input. By default a private one runs.
        **options: The fields of `ReadOptions`.

    Returns:
        The number of `instances`, the size of each of the `relations`, and what was `left_out`. The attribute
        `summary` says that in a line.

    Example:
        >>> relspace.prepare("aligned.jsonl", "corpus", "google-bert/bert-base-uncased", exclude="test.csv")
    """
    from relspace.pretrain.corpus import prepare as corpus_writer
    from relspace.pretrain.corpus.selection import Selection
    from relspace.pretrain.settings import CorpusOptions

    read = take_all(ReadOptions, options)
    check_output_folder(Path(out))
    with as_files(read, data=data, exclude=exclude, exclude_relations=exclude_relations) as (read, files):
        selection = Selection(files[0], CorpusOptions(files[1], files[2], max_per_pair), read)
        check_model_argument(model)
        corpus = corpus_writer.prepare(
            selection, model, Path(out), labelled=not unlabelled, ray_address=ray_address
        )
    return Result({**corpus.provenance(), "relations": corpus.relations}, summary=corpus.summary())
