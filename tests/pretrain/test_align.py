import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.align import RECALL_TARGET, reference_triples
from relspace.apps.cli import main
from relspace.data.documents import Document, document_files, read_documents
from relspace.data.facts import read_knowledge_base
from relspace.data.reading import read_instances
from relspace.pretrain.align import batch as align_batch
from relspace.pretrain.align import job as align
from relspace.pretrain.align.batch import Sampling
from relspace.pretrain.align.index import FactIndex
from relspace.pretrain.align.repeats import SeenKeys

FACTS = """ada founded acme, ada leads acme, ada founded acme, ada admires ada, ada born_in paris,
bo born_in texas_paris, cy born_in paris, cy died_in texas_paris, acme owns band,
kim born_in seoul, acme in beijing, ada knows nobody"""
NAMES = """ada|Ada Voss|Ada, acme|Acme, bo|Bo, cy|Cy, paris|Paris, texas_paris|Paris,
band|Panic! At the Disco, kim|김하늘, seoul|서울, beijing|北京, hall|Acme Hall"""


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "facts.tsv").write_text("\n".join("\t".join(fact.split()) for fact in FACTS.split(",")))
    (folder / "names.tsv").write_text("\n".join(row.strip().replace("|", "\t") for row in NAMES.split(",")))
    return folder / "facts.tsv", folder / "names.tsv"


@pytest.fixture(scope="module")
def index(tables):
    return FactIndex(read_knowledge_base(*tables))


def aligned(index, *texts, negatives=0.0, seed=0):
    return align_batch.align_batch(index, [Document("d", text) for text in texts], Sampling(negatives, seed))


def facts_in(result):
    return [(instance.head.id, *instance.labels, instance.tail.id) for instance in result.instances]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Acme hired Ada Voss.", [("ada", "founded", "leads", "acme")]),
        ("Ada left. Acme stayed.", []),
        ("Ada sang in Acme Hall.", []),
        ("Ada and Bo love Paris.", [("ada", "born_in", "paris"), ("bo", "born_in", "texas_paris")]),
        ("Acme signed Panic! At the Disco.", [("acme", "owns", "band")]),
        ("김하늘은 서울에서 태어났다.", [("kim", "born_in", "seoul")]),
        ("Acme的总部在北京。", [("acme", "in", "beijing")]),
        ("", []),
    ],
)
def test_sentences_get_their_facts(index, text, expected):
    assert facts_in(aligned(index, text)) == expected


def test_the_nearest_mentions_are_marked_and_the_id_leads_back_to_them(index):
    (instance,) = aligned(index, "Other.", "Hello. Ada Voss said that Acme is\nall Ada has.").instances
    assert instance.text == "Ada Voss said that Acme is all Ada has."
    assert (instance.head.start, instance.head.end, instance.tail.start) == (31, 34, 19)
    assert instance.id == "d:38:26"


def test_what_is_left_out_is_counted(index):
    result = aligned(index, "Cy loves Paris.", "Ada " + "really " * 300 + "likes Acme.", negatives=1)
    assert (result.instances, result.counts["pairs_ambiguous"], result.counts["sentences_too_large"]) == (
        [],
        1,
        1,
    )
    assert (index.counts["facts_repeated_or_reflexive"], index.counts["facts_without_names"]) == (2, 1)


def test_unrelated_pairs_have_no_fact_in_either_direction(index):
    found = facts_in(aligned(index, "Acme paid Ada Voss and Bo, and Bo thanked Ada.", negatives=1))
    assert sorted(sorted([fact[0], fact[-1]]) for fact in found if "NA" in fact) == [
        ["acme", "bo"],
        ["ada", "bo"],
    ]


def test_unrelated_pairs_are_sampled_at_the_rate_in_both_directions(index):
    texts = [f"Bo met Cy {number} times." for number in range(1000)]
    first, second = (aligned(index, *texts, negatives=0.3, seed=seed) for seed in (0, 1))
    assert 250 < len(first.instances) < 350
    assert set(facts_in(first)) == {("bo", "NA", "cy"), ("cy", "NA", "bo")}
    assert first.instances != second.instances


TEXTS = st.lists(st.sampled_from(["Ada", "Acme", "Bo", "Cy", "Paris", "and", ".", "\n"])).map(" ".join)


@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_batching_does_not_change_the_result(index, texts):
    alone = [instance for text in texts for instance in aligned(index, text, negatives=0.5).instances]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(align_batch, "READINGS_AT_ONCE", 7)
        assert aligned(index, *texts, negatives=0.5).instances == alone


@given(st.lists(st.lists(st.integers(0, 30))))
def test_seen_keys_act_as_a_set(blocks):
    seen, keys = SeenKeys(), [key for block in blocks for key in block]
    fresh = [bool(flag) for block in blocks for flag in seen.add(np.array(block, np.uint64))]
    assert fresh == [key not in keys[:place] for place, key in enumerate(keys)]


def test_recall_on_rebel(real_data):
    folder = real_data / "distant_rebel"
    index = FactIndex(read_knowledge_base(folder / "triples.tsv", folder / "entities.tsv"))
    documents = list(read_documents(document_files([folder / "documents.jsonl"])))
    instances = align_batch.align_batch(index, documents, Sampling()).instances
    found = {(i.id.split(":")[0], i.head.id, label, i.tail.id) for i in instances for label in i.labels}
    with gzip.open(real_data / "rebel" / "sample.jsonl.gz") as file:
        _, same_sentence = reference_triples([json.loads(line) for line in file])
    assert (len(documents), index.counts["facts"], len(index.relations)) == (1000, 2102, 168)
    assert 100 * len(found & same_sentence) >= RECALL_TARGET * len(same_sentence)


def command(tables, folder, *texts, out="out.jsonl"):
    (folder / "docs.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    paths = {"text": folder / "docs.jsonl", "facts": tables[0], "names": tables[1], "out": folder / out}
    return ["align", *(word for flag, path in paths.items() for word in (f"--{flag}", str(path)))]


ON_RAY = """
from relspace.apps.cli import run_process
from relspace.runtime import parallel, ray_data
parallel.BYTES_WITHOUT_RAY, ray_data.BLOCK_BYTES = 0, 2**22
run_process()
"""


@pytest.mark.parametrize("program", [("-m", "relspace"), ("-c", ON_RAY)], ids=["forked", "ray"])
def test_the_output_is_in_order_without_repeats_or_ray_s_logs(tables, tmp_path, program):
    # Enough text for several blocks; the second half repeats the first.
    texts = [
        f"Ada ran Acme for {number % 1500} days. {'Nothing happened here' * 180}." for number in range(3000)
    ]
    words = command(tables, tmp_path, *texts, out="out.jsonl.gz")
    done = subprocess.run([sys.executable, *program, *words, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(line.startswith(("checking", "reading", "aligning")) for line in done.stderr.splitlines())
    report = json.loads(done.stdout)
    assert (report["documents"], report["instances"], report["repeats"]) == (3000, 1500, 1500)
    assert report["relations"]["leads"] == {"facts": 1, "facts_found": 1, "instances": 1500}
    assert report["relations"]["born_in"] == {"facts": 4, "facts_found": 0, "instances": 0}
    written = list(read_instances(tmp_path / "out.jsonl.gz"))
    assert [instance.id for instance in written] == [f"docs.jsonl:{line}:0:8" for line in range(1, 1501)]
    assert written[0].labels == ("founded", "leads")


@pytest.fixture
def starts_of_work(monkeypatch):
    """Lists the maps that were asked for."""
    starts, ordered_map = [], align.ordered_map
    monkeypatch.setattr(align, "ordered_map", lambda *a, **k: starts.append(a) or ordered_map(*a, **k))
    return starts


def test_an_output_is_replaced_only_on_request(tables, tmp_path, starts_of_work, capsys):
    words = command(tables, tmp_path, "Ada ran Acme.", "Cy loves Paris.")
    (tmp_path / "out.jsonl").write_text("mine")
    assert main(words) == 2
    assert ((tmp_path / "out.jsonl").read_text(), starts_of_work) == ("mine", [])
    assert main([*words, "--overwrite"]) == 0
    shown = capsys.readouterr().out
    assert ["founded", "1", "1", "100%", "1"] in [line.split() for line in shown.splitlines()]
    assert "1 pairs of mentions left out" in shown


def test_bad_input_is_refused_before_the_work(tables, tmp_path, starts_of_work, capsys):
    assert main([*command(tables, tmp_path, "Ada ran Acme.", out="docs.jsonl"), "--overwrite"]) == 2
    assert main([*command(tables, tmp_path, "Ada ran Acme."), "--negatives", "2"]) == 2
    assert main(command(tables, tmp_path, " ")) == 2
    assert main(command(tables, tmp_path, "Ada ran Acme.", 7)) == 2
    messages = capsys.readouterr().err.splitlines()
    causes = ["is an input", "from 0 to 1", "no text", "line 2"]
    assert all(cause in message for cause, message in zip(causes, messages, strict=True))
    assert starts_of_work == []


def test_finding_nothing_is_an_error_and_leaves_no_file(tables, tmp_path, starts_of_work, capsys):
    words = command(tables, tmp_path, "ADA RAN ACME.")
    assert main(words) == 2
    assert "--ignore-case" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["docs.jsonl"]
    assert main([*words, "--ignore-case"]) == 0
