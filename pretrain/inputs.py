"""Reads and checks what a job trains on, before anything slow starts."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TextIO

from relspace.data.descriptions import match_descriptions
from relspace.data.instance import Instance
from relspace.data.labels import no_relation_label
from relspace.data.reading import read_every_row
from relspace.data.wordings import Wordings, read_wordings
from relspace.errors import UserError, flag
from relspace.model.folder.source import check_model
from relspace.pretrain.corpus.prepare import prepare
from relspace.pretrain.corpus.selection import Selection
from relspace.pretrain.corpus.stored import FILES, Corpus, is_corpus
from relspace.pretrain.run_folder import CORPUS, checkpoint_folders, differences
from relspace.pretrain.sampling.sampler import check_descriptions, pair_source
from relspace.pretrain.settings import PretrainingJob
from relspace.runtime.atomic import remove_folder


@dataclass(frozen=True)
class JobInputs:
    corpus: Corpus
    descriptions: dict[str, Instance]
    dev: list[Instance]
    wordings: dict[str, Wordings] = field(default_factory=dict)


def gather_inputs(job: PretrainingJob, selection: Selection, terminal: TextIO) -> JobInputs:
    if not checkpoint_folders(job.out):
        check_model(job.model)
    entries = read_wordings(job.descriptions, job.read.encoding) if job.descriptions else {}
    descriptions = {label: described for label, (described, _) in entries.items()}
    dev = _dev_instances(job)
    corpus = _corpus(job, selection, terminal)
    pair_source(corpus, job.training)
    descriptions = match_descriptions(descriptions, corpus.relations)
    check_descriptions(corpus, descriptions)
    wordings = {label: entries[each.labels[0]][1] for label, each in descriptions.items()}
    return JobInputs(corpus, descriptions, dev, wordings)


def _corpus(job: PretrainingJob, selection: Selection, terminal: TextIO) -> Corpus:
    if len(job.data) == len(selection.corpora) == 1 and not job.corpus.max_per_pair:
        return selection.corpora[0]
    folder = job.out / CORPUS
    if is_corpus(folder):
        corpus = Corpus(folder)
        if corpus.folder in [each.folder for each in selection.corpora]:
            raise UserError(
                f"{folder} would be replaced by this run's own corpus; choose another {flag('out')}"
            )
        # Until there is a checkpoint, --model and so the tokenizer may change.
        same_tokenizer = checkpoint_folders(job.out) or corpus.manifest["tokenizer"] == _tokenizer_of(
            job.model
        )
        if same_tokenizer and not differences(corpus.manifest["inputs"], selection.inputs):
            return corpus
        remove_folder(folder, FILES)
    labelled, address = not job.training.method.by_entity_pair, job.execution.ray_address
    return prepare(selection, job.model, folder, labelled=labelled, ray_address=address, terminal=terminal)


def _tokenizer_of(model: str) -> str:
    from relspace.model.folder.stored import load_vocabulary

    return load_vocabulary(model).tokenizer.fingerprint()


def _dev_instances(job: PretrainingJob) -> list[Instance]:
    if not job.execution.dev:
        return []
    instances = list(read_every_row(job.execution.dev, job.read, labelled=True))
    sizes = Counter(each.labels[0] for each in instances)
    none = job.read.no_relation or no_relation_label(sizes)
    usable = {label for label, size in sizes.items() if size > 1 and label != none}
    if len(usable) < 2:
        raise UserError(
            f"{flag('dev')} needs two relations with two sentences each, and {job.execution.dev} has not"
        )
    return [each for each in instances if each.labels[0] in usable]
