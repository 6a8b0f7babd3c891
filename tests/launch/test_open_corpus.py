import gzip
import hashlib
import io
import json
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice
from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launch.open_corpus import build, originals
from launch.open_corpus.labels import HELD_OUT, Labels
from launch.open_corpus.originals import Original, Originals
from launch.open_corpus.readers.verbs import example_rows
from launch.open_corpus.rows import NO_RELATION, detokenised, from_names, from_words, reversed_wording
from launch.open_corpus.sources import SOURCES
from launch.open_corpus.tables import items, table_rows
from launch.open_corpus.unrelated import co_arguments, is_linked
from relspace.data.identity import letters_key, name_pair
from relspace.data.overlap import Exclusion
from relspace.data.reading import read_instances
from relspace.errors import JobError, UserError

WORDS = ["Ada", "Co.", "'s", "n't", ",", ".", "-", "(", ")", '"', "``", "''", "$", "5", "'", "s", "-LRB-"]


def row_of(text, head, tail, label="r"):
    (row,) = from_names(text, [head], [tail], label)
    return row


def mentions(row):
    return tuple(row.text[entity.start : entity.end] for entity in (row.head, row.tail))


@given(*[st.lists(st.sampled_from(WORDS), max_size=5)] * 3)
def test_detokenising_keeps_the_mentions(before, between, after):
    second = len(before) + 2 + len(between)
    words = [*before, "Ada", "Voss", *between, "Acme", *after]
    row = from_words(words, (len(before), len(before) + 2), (second, second + 1), "r")
    assert mentions(detokenised(row)) == ("Ada Voss", "Acme")
    assert letters_key(detokenised(row).text) == letters_key(row.text)


def test_detokenised_text_reads_naturally():
    row = row_of("Ada 's well - known firm ( `` Acme '' ) did n't cost $ 5 , she said .", "Ada", "Acme")
    assert detokenised(row).text == "Ada's well-known firm (\"Acme\") didn't cost $5, she said."


def test_only_a_short_phrase_links_two_names():
    assert is_linked(row_of("Ada defeated Bo.", "Ada", "Bo"))
    assert not is_linked(row_of("Ada and then Bo left.", "Ada", "Bo"))
    assert not is_linked(row_of("Ada met Cy of Bo.", "Ada", "Bo"))


def test_listed_arguments_are_unrelated_unless_they_are_places():
    text = "Dawn starred Ada and Bo in Oslo and Norway."
    rows = [row_of(text, "Dawn", name, "cast member") for name in ("Ada", "Bo")]
    rows += [row_of(text, "Dawn", name, "filming location") for name in ("Oslo", "Norway")]
    assert [(*mentions(row), row.label) for row in co_arguments(rows)] == [("Ada", "Bo", NO_RELATION)]


def test_a_passive_example_is_worded_by_its_roles():
    roleset = fromstring("""
        <roleset id="buy.01"><alias pos="v">buy</alias><example>
        <text>Acme was bought from Bo by Ada .</text><propbank><rel relloc="2">bought</rel>
        <arg type="ARG1" start="0" end="0">Acme</arg><arg type="ARG2" start="3" end="4">from Bo</arg>
        <arg type="ARG0" start="5" end="6">by Ada</arg></propbank></example></roleset>""")
    rows = {mentions(row): row for row in example_rows(roleset, roleset.find("example"))}
    assert {"X bought Y", "Y was bought by X"} <= set(rows["Ada", "Acme"].wordings)
    assert "X was bought from Y" in rows["Acme", "Bo"].wordings
    assert [row.label for row in rows.values()] == ["buy.01:0-1", "buy.01:1-2", "buy.01:0-2"]


def test_the_tables_agree():
    written = [row[0] for row in table_rows("wordings.txt", 4)]
    folded = [name for _, names in table_rows("labels.txt", 2) for name, _ in items(names)]
    assert len(set(written + folded)) == len(written + folded)
    broader = {name for row in table_rows("wordings.txt", 4) for name, _ in items(row[1])} - {"symmetric"}
    assert broader | HELD_OUT | {row[0] for row in table_rows("cues.txt", 3)} <= set(written)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder on loopback with a gzipped file and an archive, which are all the originals."""
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "rows.gz").write_bytes(gzip.compress(b"row\n" * 50))
    with tarfile.open(folder / "archive", "w:gz") as archive:
        for name in ("top/frames/b.xml", "top/README", "top/frames/a.xml"):
            member = tarfile.TarInfo(name)
            member.size = 100
            archive.addfile(member, io.BytesIO(name[-5].encode() * 100))
    pins = [
        Original("owner/name", "abc", path, len(content), hashlib.sha256(content).hexdigest(), source)
        for path, content, source in (
            ("set/rows", b"row\n" * 50, "rows.gz"),
            ("set/frames.tar.gz", b"a" * 100 + b"b" * 100, "frames"),
        )
    ]
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(originals, "pinned_originals", lambda: pins)
        monkeypatch.setattr(originals, "FILE_URL", f"http://127.0.0.1:{server.server_port}/{{source}}")
        monkeypatch.setattr(originals, "ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/archive")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


def test_originals_are_fetched_once_and_checked_each_time(served, tmp_path):
    folder = tmp_path / "originals"
    with pytest.raises(UserError, match="lacks set/rows"):
        Originals(folder, fetch=False)
    fetched = Originals(folder, fetch=True)
    assert Originals(folder, fetch=False).paths == fetched.paths
    fetched.one("set/rows").write_bytes(b"other")
    with pytest.raises(UserError, match="differs from the published file"):
        Originals(folder, fetch=True)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    (served / "archive").write_bytes(b"no archive")
    with pytest.raises(JobError, match="SHA-256"):
        Originals(tmp_path / "originals", fetch=True)
    assert [path.name for path in (tmp_path / "originals/set").iterdir()] == ["rows"]


@pytest.fixture(scope="module")
def corpus(real_data, tmp_path_factory):
    """The corpus of each set's first rows."""
    out = tmp_path_factory.mktemp("corpus") / "out"
    with pytest.MonkeyPatch.context() as patch:
        for name, source in SOURCES.items():
            first = source._replace(read=lambda files, read=source.read: islice(read(files), 500))
            patch.setitem(SOURCES, name, first)
        build(out, real_data)
    return out


def instances(folder):
    return list(read_instances(sorted(folder.iterdir())))


def test_every_set_has_the_rows_that_its_credit_counts(corpus):
    sources = json.loads((corpus / "sources.json").read_text())
    for name in SOURCES:
        assert (
            0 < sources[name]["rows"]["train"] == len(list(read_instances(corpus / f"train/{name}.jsonl.gz")))
        )


def test_no_stage_holds_evaluation_rows(corpus, real_data):
    rows = instances(corpus / "train") + instances(corpus / "held_out")
    fewrel = Exclusion(
        read_instances([real_data / "fewrel/val_wiki.json.gz", real_data / "wiki80/dev.txt.gz"])
    )
    assert not any(map(fewrel.reason, rows))
    dev = {letters_key(row.text) for row in read_instances(corpus / "dev/pairs.jsonl.gz")}
    assert dev.isdisjoint(letters_key(row.text) for row in rows)


def test_no_related_pair_is_called_unrelated(corpus):
    rows = instances(corpus / "train") + instances(corpus / "held_out")
    unrelated = {name_pair(row) for row in rows if NO_RELATION in row.labels}
    assert unrelated
    assert unrelated.isdisjoint(name_pair(row) for row in rows if row.labels != (NO_RELATION,))


def test_the_first_stage_has_no_label_or_phrase_of_the_second(corpus):
    first, second = (
        json.loads((corpus / name).read_text()) for name in ("wordings.json", "wordings_all.json")
    )
    assert {label for row in instances(corpus / "train") for label in row.labels} == {*first, NO_RELATION}
    assert HELD_OUT.isdisjoint(first)
    phrases = {"X member of Y", "X is part of Y", "X married to Y", "X follows Y", "Y child of X"}
    assert phrases <= {wording for entry in second.values() for wording in entry["wordings"]}
    assert phrases.isdisjoint(wording for entry in first.values() for wording in entry["wordings"])
    assert "X is a member of Y" in second["member of political party"]["wordings"]
    assert "Y works for X" in first["chief executive officer"]["wordings"]
    for entry in second.values():
        assert entry["specific"]
        for wording in entry["wordings"]:
            assert wording.split().count("X") == wording.split().count("Y") == 1
            assert (reversed_wording(wording) in entry["wordings"]) == entry["symmetric"]


def test_names_of_one_relation_get_one_label_and_direction(real_data):
    labels = Labels(Originals(real_data, fetch=False))

    def canonical(source, *row):
        return [(*mentions(each), each.label) for each in labels.canonical(row_of(*row), source)]

    assert canonical("docred", "Acme bought Bolt.", "Acme", "Bolt", "P355") == [
        ("Bolt", "Acme", "parent organization"),
        ("Bolt", "Acme", "acquired by"),
    ]
    assert canonical("genwiki", "Ada was born in Oslo, Norway.", "Ada", "Oslo", "birth Place") == [
        ("Ada", "Oslo", "place of birth")
    ]
    assert canonical("genwiki", "Ada was born in Oslo, Norway.", "Ada", "Norway", "birth Place") == []
    assert canonical("tekgen", "Dawn is a film with Ada.", "Dawn", "Ada", "screenwriter") == []
    assert canonical("rel2text", "Dawn has the number 12.", "Dawn", "12", "ISSN") == []
