from relspace.data.options import ReadOptions
from relspace.pretrain.corpus.selection import Selection, sift
from relspace.pretrain.settings import CorpusOptions
from tests.pretrain.corpora import write_facts


def selected(path, facts, **options):
    selection = Selection([write_facts(path, facts)], CorpusOptions(), ReadOptions(**options))
    for block in selection.blocks(labelled=True):
        selection.add(sift(block, []).sifted)
    return selection


def test_other_is_a_relation_beside_no_relation_or_on_request(tmp_path, caplog):
    facts, path = [("a", "b", "Other"), ("c", "d", "spouse")], tmp_path / "a.jsonl"
    assert [*selected(path, [*facts, ("e", "f", "no_relation")]).relation_numbers] == ["Other", "spouse"]
    assert [*selected(path, facts, no_relation="off").relation_numbers] == ["Other", "spouse"]
    assert not caplog.text
    assert [*selected(path, facts).relation_numbers] == ["spouse"]
    assert "'Other' is taken as no relation" in caplog.text


def test_equal_names_are_told_by_the_shared_key(tmp_path):
    facts = [("St. Louis", "st louis", "r"), ("C++", "C#", "r"), ("राम", "रोम", "r")]
    selection = selected(tmp_path / "a.jsonl", facts)
    assert selection.left_out == {"equal names": 1} and list(selection.inputs) == ["data"]
