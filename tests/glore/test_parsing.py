import json
import sys

import pytest

from relspace.apps.cli import main
from relspace.data.marked_text import parse_marked
from relspace.data.reading import read_instances
from relspace.errors import UserError
from relspace.glore import as_path
from relspace.glore.paths import parsing
from relspace.glore.paths.parsing import with_parses
from relspace.glore.paths.shortest import shortest_path
from tests.glore.parsed_sentences import clause, path_with

BORN = "<e1>Ada</e1> was born in <e2>Leeds</e2>."


@pytest.fixture
def parser():
    pytest.importorskip("en_core_web_sm")
    return parsing.load_parser("en_core_web_sm")


def test_each_sentence_is_parsed_once_and_the_order_is_kept(parser, monkeypatch):
    seen, pipe = [], parser.pipe
    monkeypatch.setattr(parser, "pipe", lambda texts, **options: seen.extend(texts) or pipe(texts, **options))
    monkeypatch.setattr(parsing, "INSTANCES_AT_ONCE", 2)
    own, back = clause("Ada", "met", "Bo"), "<e2>Ada</e2> was born in <e1>Leeds</e1>."
    given = [parse_marked(BORN), own, parse_marked(back), parse_marked(BORN + " So it was." * 2_000)]
    found = list(with_parses(given))
    paths = ["<-nsubjpass>##born##<nmod:in>", path_with("met"), "<-nmod:in>##born##<nsubjpass>", None]
    assert list(map(shortest_path, found)) == paths
    assert seen == ["Ada was born in Leeds."]
    assert found[1] is own
    assert given[0].words == ()


def test_spacy_is_needed_only_for_rows_without_a_parse(monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert len(list(with_parses([clause("Ada", "met", "Bo")], "other"))) == 1
    with pytest.raises(UserError, match="python -m spacy download other"):
        list(with_parses([parse_marked(BORN)], "other"))


def test_a_query_is_a_path_or_a_sentence(parser):
    assert as_path(BORN) == as_path("<-nsubjpass>##Born##<nmod:in>")
    with pytest.raises(UserError, match="different sentences"):
        as_path("<e1>Ada</e1> went home. The next day <e2>Bo</e2> came.")
    with pytest.raises(UserError, match="nor a sentence"):
        as_path("Ada met Bo")


def test_parse_writes_a_treebank_s_words_and_replaces_nothing(tmp_path, capsys):
    data, conllu, out = tmp_path / "data.txt", tmp_path / "data.conllu", tmp_path / "out.jsonl"
    data.write_text("<e1>Ada</e1> met <e2>Bo</e2>\n")
    words = ["1 Ada _ _ _ _ 2 nsubj _ _", "2 met _ _ _ _ 0 root _ _", "3 Bo _ _ _ _ 2 obj _ _"]
    conllu.write_text("\n".join(words).replace(" ", "\t"))
    command = ["glore", "parse", "--data", str(data), "--conllu", str(conllu), "--out"]
    assert main([*command, str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["instances"] == 1
    assert json.loads(out.read_text())["path"] == shortest_path(next(read_instances(out))) == path_with("met")

    before = out.read_text()
    assert main([*command, str(out)]) == main([*command, str(conllu), "--overwrite"]) == 2
    data.write_text("<e1>Ada</e1> met <e2>Cy</e2>\n")
    assert main([*command, str(out), "--overwrite"]) == 2
    assert "has no parse of 'Ada met Cy'" in capsys.readouterr().err
    assert out.read_text() == before
