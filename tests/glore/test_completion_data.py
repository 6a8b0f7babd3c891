import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.json_lines import write_instances
from relspace.data.text_triples import read_text_triples
from relspace.errors import UserError
from relspace.glore.completion.data import FACTS, TEXT, gather
from relspace.glore.completion.encoder import training_graph
from relspace.glore.completion.reading import read_knowledge
from relspace.glore.completion.settings import HeldOutShares
from relspace.glore.graph import chunks
from relspace.glore.paths.parsed_file import write_parsed
from relspace.glore.paths.shortest import read_path
from tests.glore.parsed_sentences import clause, path_with

FOUNDED, OF = "[XXX]:<-nsubj>:founded:<dobj>:[YYY]", "[XXX]:<nmod>:[YYY]"
NOTHING_HELD_OUT = HeldOutShares(0, 0)
facts = st.lists(st.tuples(*map(st.sampled_from, ("abcdef", "rs", "abcdef"))), min_size=1, max_size=40)


def table(rows, schema=FACTS):
    return pa.table(list(zip(*rows, strict=True)), schema=schema)


def named(knowledge):
    entities, relations = knowledge.entities.to_pylist(), knowledge.relations.to_pylist()
    return {
        part: [(entities[s], relations[r], entities[o]) for s, r, o in rows]
        for part, rows in knowledge.facts.items()
    }


@given(facts)
def test_a_drawn_split_has_each_fact_once_whatever_its_repeats_and_order(rows):
    parts = named(gather(table(rows), split=HeldOutShares(0.2, 0.2)))
    assert sorted(fact for part in parts.values() for fact in part) == sorted(set(rows))
    assert len(parts["test"]) == len(parts["dev"]) == round(0.2 * len(set(rows)))
    assert named(gather(table(rows[::-1] * 2), split=HeldOutShares(0.2, 0.2))) == parts


@given(facts, facts, facts)
def test_a_fact_given_in_several_parts_stays_in_the_last(train, dev, test):
    train = {*train, ("x", "r", "y"), ("x", "s", "y")}
    dev, test = {*dev, ("y", "r", "x")}, {*test, ("y", "s", "x")}
    knowledge = gather(table(train), None, table(dev), table(test))
    wanted = {"train": train - dev - test, "dev": dev - test, "test": test}
    assert named(knowledge) == {part: sorted(rows) for part, rows in wanted.items()}
    assert knowledge.moved == len(train & (dev | test) | dev & test)


def test_paths_are_counted_against_training_facts_only():
    text = [("a", "<x>", "b", 2), ("a", "<x>", "b", 1), ("c", "<x>", "d", 5), ("e", "<y>", "f", 1)]
    train, test = [("a", "r", "b"), ("c", "s", "d")], [("a", "s", "b"), ("e", "r", "f")]
    edges = training_graph(gather(table(train), table(text, TEXT), None, table(test), NOTHING_HELD_OUT)).edges
    assert (edges.rows, edges.columns, edges.counts.toarray().tolist()) == (["<x>"], ["r", "s"], [[3, 5]])


@pytest.mark.parametrize(
    "content",
    [
        f"/m/1\t{FOUNDED}\t/m/2\t1200\n/m/2\t{OF}\t/m/3\t1\n",
        f"\ufeff/m/1\t{FOUNDED}\t/m/2\t1,200\r\n\r\n/m/2\t{OF}\t/m/3\r\n",
        f"Mentions\nCount;Subject;Object;Path\n1200.0;/m/1;/m/2;{FOUNDED}\n1E+00;/m/2;/m/3;<nmod>\n",
    ],
    ids=["plain", "from Windows", "from a spreadsheet"],
)
def test_text_lines_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "text.txt").write_bytes(content.encode())
    rows = [tuple(row.values()) for row in read_text_triples(tmp_path / "text.txt", read_path).to_pylist()]
    assert rows == [("/m/1", path_with("founded"), "/m/2", 1200), ("/m/2", "<nmod>", "/m/3", 1)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (f"a\t{OF}\tb\t0.5", "not a whole number"),
        (f"a\t{OF}\t\t1", "missing"),
        (f"a\t{OF}\tb\t1\t1", "5 cells"),
        ("a\tborn in\tb\t1", "not a dependency path"),
    ],
)
def test_a_bad_text_line_is_named(tmp_path, row, cause):
    (tmp_path / "text.txt").write_text(f"a\t{OF}\tb\t1\n{row}\n")
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_text_triples(tmp_path / "text.txt", read_path)


def test_a_table_s_rows_without_a_relation_are_no_facts(tmp_path):
    (facts := tmp_path / "facts.tsv").write_text("a\tled\tb\na\tno_relation\tc\n")
    assert named(read_knowledge(facts=[facts], split=NOTHING_HELD_OUT))["train"] == [("a", "led", "b")]


def test_a_parsed_file_gives_what_its_source_does_and_names_a_row_without_a_label(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    rows = [clause(f"A{n}", f"verb{n % 3}", f"B{n % 4}", f"r{n % 2}") for n in range(12)]
    write_instances(source := tmp_path / "source.jsonl", rows)
    write_parsed(parsed := tmp_path / "parsed.jsonl", rows)
    first, second = (read_knowledge(data=[file]) for file in (source, parsed))
    assert (named(first), first.paths, first.text.tolist()) == (
        named(second),
        second.paths,
        second.text.tolist(),
    )
    write_parsed(parsed, [*rows, clause("Ada", "met", "Bo")])
    with pytest.raises(UserError, match="line 13: the row has no label"):
        read_knowledge(data=[parsed])


def test_labels_are_facts_and_held_out_sentences_are_text(tmp_path):
    train, test = tmp_path / "train.jsonl", tmp_path / "test.jsonl"
    write_instances(train, [clause("Ada", "ran", "Acme", "led", "made"), clause("Bo", "saw", "Acme", "NA")])
    write_instances(test, [clause("Cy", "led", "Dex", "led")])
    knowledge = read_knowledge(data=[train], test=[test], split=NOTHING_HELD_OUT)
    trained = [("Ada", "led", "Acme"), ("Ada", "made", "Acme")]
    assert named(knowledge) == {"train": trained, "dev": [], "test": [("Cy", "led", "Dex")]}
    assert knowledge.paths.to_pylist() == [path_with(verb) for verb in ("led", "ran", "saw")]
    with pytest.raises(UserError, match="holds sentences"):
        read_knowledge(facts=[train])


@pytest.mark.parametrize("fact", [("Q1", "led", "Q2"), ("ADA", "led", "acme")])
def test_sentences_meet_a_table_by_id_or_by_name_and_their_labels_are_ignored(tmp_path, fact):
    write_instances(data := tmp_path / "data.jsonl", [clause("Ada", "ran", "Acme", "made", ids=("Q1", "Q2"))])
    (facts := tmp_path / "facts.tsv").write_text("\t".join(fact))
    knowledge = read_knowledge(facts=[facts], data=[data], split=NOTHING_HELD_OUT)
    assert named(knowledge)["train"] == [fact]
    assert knowledge.text.tolist() == [[0, 0, 1]]
    facts.write_text("X\tled\tY")
    with pytest.raises(UserError, match="share no entity"):
        read_knowledge(facts=[facts], data=[data], split=NOTHING_HELD_OUT)
