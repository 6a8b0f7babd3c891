"""The published counts of each public set."""

from collections import Counter

import pytest

from relspace.data.identity import sentence_key
from relspace.data.labels import no_relation_label
from tests.data.samples import read

# Files, format, instances, labels with the no-relation one, its name and percentage, and the report's counts.
SETS = [
    ("leak_free/trex_pretrain.jsonl.gz", "OpenNRE", 92_514, 25, None, 0, {}),
    ("leak_free/fewrel64_train.jsonl.gz", "OpenNRE", 15_024, 64, None, 0, {}),
    ("wiki80/dev.txt.gz", "OpenNRE", 5_600, 80, None, 0, {}),
    ("wiki80/train_0.1.txt.gz", "OpenNRE", 3_920, 80, None, 0, {}),
    ("semeval/train.txt.gz", "OpenNRE", 6_507, 18, "Other", 17.6, {}),
    ("semeval/test.txt", "OpenNRE", 2_717, 19, "Other", 16.7, {}),
    ("fewrel/val_wiki.json.gz", "FewRel", 11_200, 16, None, 0, {}),
    ("fewrel/val_pubmed.json", "FewRel", 1_000, 10, None, 0, {}),
    ("fewrel_cfrl", "continual FewRel", 28_190, 80, None, 0, {}),
    ("semeval_original/TRAIN_FILE.TXT.gz", "SemEval", 8_000, 19, "Other", 17.6, {}),
    ("semeval_original/TEST_FILE_FULL.TXT", "SemEval", 2_717, 19, "Other", 16.7, {}),
    ("semeval_original/TEST_FILE.txt", "SemEval", 2_717, 0, None, 0, {}),
    ("chemprot/train.txt.gz", "ChemProt", 4_169, 13, None, 0, {}),
    ("chemprot/dev.txt", "ChemProt", 2_427, 12, None, 0, {}),
    ("chemprot/test.txt", "ChemProt", 3_469, 12, None, 0, {}),
    ("klue_re", "KLUE-RE", 7_765, 30, "no_relation", 59.6, {}),
    ("finre/train.txt.gz", "FinRE", 13_486, 44, "unknown", 26.8, {"ambiguous": 3_296}),
    ("finre/valid.txt", "FinRE", 1_489, 42, "unknown", 25.8, {"ambiguous": 377}),
    # Two more rows have a name twice if a match inside a longer Latin word counts.
    ("finre/test.txt", "FinRE", 3_727, 44, "unknown", 27.0, {"ambiguous": 915}),
    ("crossre/*-train.json", "CrossRE", 17_894, 18, "NA", 88.3, {"unpaired": 1}),
    ("crossre/*-dev.json", "CrossRE", 65_974, 18, "NA", 88.8, {"unpaired": 1}),
    ("crossre/*-test.json", "CrossRE", 76_182, 18, "NA", 89.1, {"unpaired": 3}),
    ("redocred/dev_revised.json.gz", "DocRED", 45_094, 94, "NA", 84.9, {"unpaired": 9_302, "inexact": 3}),
    ("redocred/test_revised.json.gz", "DocRED", 45_588, 96, "NA", 84.9, {"unpaired": 9_292, "inexact": 3}),
    (
        "dialogre/train.json.gz",
        "DialogRE",
        5_997,
        35,
        "unanswerable",
        21.6,
        {"ambiguous": 5_373, "appended": 4},
    ),
    ("dialogre/dev.json", "DialogRE", 1_914, 37, "unanswerable", 20.6, {"ambiguous": 1_725}),
    ("dialogre/test.json", "DialogRE", 1_862, 35, "unanswerable", 21.0, {"ambiguous": 1_605, "appended": 5}),
    ("rebel", "REBEL", 2_868, 186, None, 0, {"repaired": 411}),
]


@pytest.mark.parametrize(
    ("files", "kind", "size", "labels", "none", "share", "notes"), SETS, ids=[s[0] for s in SETS]
)
def test_counts(real_data, files, kind, size, labels, none, share, notes):
    instances, report = read(sorted(real_data.glob(files)))
    found = Counter(label for instance in instances for label in instance.labels)
    assert (report.format, len(instances), len(found), +report.counts) == (kind, size, labels, notes)
    assert no_relation_label(found) == none
    assert round(100 * found[none] / size, 1) == share
    names = {instance.name(entity) for instance in instances for entity in (instance.head, instance.tail)}
    assert all(name and name == name.strip() for name in names)


@pytest.mark.parametrize(
    ("files", "several"),
    [("redocred/dev_revised.json.gz", 1_632), ("crossre/*-train.json", 111), ("dialogre/dev.json", 74)],
)
def test_pairs_with_several_labels(real_data, files, several):
    instances, _ = read(sorted(real_data.glob(files)))
    assert sum(len(instance.labels) > 1 for instance in instances) == several


def test_trex_gives_the_spans_of_the_corpus_made_from_it(real_data):
    instances, report = read(real_data / "lama_trex")
    assert (len(instances), report.counts["left_out"]) == (138_678 - 287, 287)
    assert len({(sentence_key(i.text), i.head.id, i.tail.id, i.labels) for i in instances}) == 98_559
    spans = {(i.text, i.head.start, i.head.end, i.tail.start, i.tail.end) for i in instances}
    made, _ = read(real_data / "leak_free/trex_pretrain.jsonl.gz")
    others = [i for i in made if (i.text, i.head.start, i.head.end, i.tail.start, i.tail.end) not in spans]
    assert [i.name(i.head) for i in others] == [".NET"]  # found first in ASP.NET


def test_both_copies_of_semeval_mark_the_same_words(real_data):
    original, _ = read(real_data / "semeval_original/TEST_FILE_FULL.TXT")
    tokenised, _ = read(real_data / "semeval/test.txt")

    def gist(instance):
        parts = (instance.text, instance.name(instance.head), instance.name(instance.tail))
        return (*map(sentence_key, parts), instance.labels)

    # The tokenised copy widens two entities whose tag touches a letter.
    assert (Counter(map(gist, original)) - Counter(map(gist, tokenised))).total() == 2


def test_chemprot_keeps_a_ranking_out_of_its_entities(real_data):
    instances, _ = read(real_data / "chemprot/dev.txt")
    ranked = [instance for instance in instances if instance.text.count(" >> ") == 2]
    assert len(ranked) == 9
    assert len({instance.text for instance in ranked}) == len({i.name(i.head) for i in ranked}) == 1
