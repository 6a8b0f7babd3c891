import json

import pytest

import relspace
from relspace.apps.cli import main
from relspace.data.json_lines import write_instances
from relspace.errors import UserError
from relspace.glore import count_paths
from relspace.glore.graph import chunks
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import Filters
from relspace.glore.paths.parsed_file import write_parsed
from relspace.runtime import parallel
from tests.glore.parsed_sentences import clause, parsed, path_with

CORPUS = [
    clause("Ada", "founded", "Acme", "founder", "chief", ids=("Q1", "Q2")),
    clause("Bo", "founded", "Bolt", "founder", ids=("Q3", "Q4")),
    clause("Cy", "founded", "Acme", "NA", ids=("Q5", "Q2")),
    clause("Acme", "hired", "Ada", "NA", ids=("Q2", "Q1")),
    parsed("^Ada/0/ROOT $Bo/0/ROOT", ("spouse",), ("Q1", "Q3")),
    parsed("^Bo/2/nsubj likes/0/ROOT running/2/xcomp $Bolt/3/dobj", ("chief",), ("Q3", "Q4")),
]
FOUNDED, HIRED, LONG = path_with("founded"), path_with("hired"), "<-nsubj>##likes##<xcomp>##running##<dobj>"


def counts(graph):
    edges = graph.edges
    return {(edges.rows[r], edges.columns[c]): n for (r, c), n in edges.counts.todok().items()}


def test_each_relation_of_a_pair_counts_and_a_row_without_a_path_is_reported():
    graph = PathGraph.of(CORPUS)
    assert graph.edges.columns == ["None", "chief", "founder"]
    assert graph.distribution(FOUNDED) == {"founder": 0.5, "None": 0.25, "chief": 0.25}
    assert {why: n for why, n in graph.report.items() if n} == {"instances": 6, "counted": 5, "apart": 1}


@pytest.mark.parametrize("ends", [("Q1", "Q2"), ("ada", "ACME")], ids=["ids", "names"])
def test_facts_replace_the_labels_and_have_a_direction(ends):
    facts = [(ends[0], relation, ends[1]) for relation in ("owner", "owner", "boss")]
    expected = {(FOUNDED, "owner"): 1, (FOUNDED, "boss"): 1, (FOUNDED, "None"): 2}
    assert counts(PathGraph.of(CORPUS, facts)) == expected | {(HIRED, "None"): 1, (LONG, "None"): 1}


@pytest.mark.parametrize("kind", ["triples by id", "triples by name", "instances"])
@pytest.mark.parametrize(
    "facts", [None, [("Q1", "chief", "Q2"), ("Q3", "chief", "Q4")]], ids=["labels", "facts"]
)
def test_a_held_out_pair_counts_for_nothing_in_either_direction(tmp_path, kind, facts):
    file = tmp_path / "test.txt"
    if kind == "instances":
        write_instances(file, [clause("Voss", "runs", "Firm", "chief", ids=("Q1", "Q2"))])
    else:
        file.write_text(
            "Q1\tchief\tQ2\n" if kind == "triples by id" else "head;relation;tail\nAda;chief;Acme\n"
        )
    graph = PathGraph.of(CORPUS, facts, exclude=[file])
    assert counts(graph) == counts(PathGraph.of([CORPUS[1], CORPUS[2], CORPUS[5]], facts))
    assert graph.report["held_out"] == 2


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (("Q4", "any", "Q3"), True),
        (("BOLT", "any", "bo"), True),
        (("Q3", "any", "Q2"), False),
        (("Q1", "spouse", "Q3"), False),  # has no path
        (clause("Firm", "pays", "Voss", ids=("Q4", "Q3")), True),
        (clause("Bo", "left", "Bolt"), True),
        (clause("Bo", "left", "Bolt", ids=("m.1", "m.2")), True),
        (clause("Bo", "left", "Bolt", ids=("Q8", "Q9")), False),  # namesakes
    ],
)
def test_the_counted_pairs_are_those_that_exclude_would_leave_out(tmp_path, item, expected):
    PathGraph.of(CORPUS).save(tmp_path / "graph")
    assert PathGraph.load(tmp_path / "graph").pairs.holds([item]).tolist() == [expected]
    without = PathGraph.of(CORPUS, exclude=[item])
    assert (without.report["counted"] < 5, without.pairs.holds([item]).tolist()) == (expected, [False])


def test_filters():
    assert PathGraph.of(CORPUS, filters=Filters(max_length=4)).edges.rows == [FOUNDED, HIRED]
    assert PathGraph.of(CORPUS, filters=Filters(max_length=5)).report["too_long"] == 0
    frequent = PathGraph.of(CORPUS, filters=Filters(min_count=3))
    assert (frequent.edges.rows, frequent.report["too_rare"]) == ([FOUNDED], 2)
    chiefs = PathGraph.of(CORPUS, filters=Filters(relations=("chief",)))
    assert chiefs.distribution(FOUNDED) == pytest.approx({"None": 2 / 3, "chief": 1 / 3})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"facts": [("m.1", "chief", "m.2")]}, "no pair with a path has a fact"),
        ({"exclude": [("m.1", "chief", "m.2")]}, "nothing would be held out"),
        ({"filters": Filters(min_count=4)}, "5 with a path that is too rare"),
        ({"filters": Filters(relations=("chef",))}, "names 'chef'"),
        ({"instances": [clause("Ada", "met", "Bo")]}, "give facts, or labels"),
        ({"instances": [*CORPUS, clause("Ada", "met", "Bo", "Chief")]}, "one spelling"),
    ],
)
def test_a_graph_that_would_be_wrong_is_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        PathGraph.of(**{"instances": CORPUS, **options})


def test_a_graph_survives_its_folder_and_glore_s_lines(tmp_path):
    graph = PathGraph.of(CORPUS)
    graph.save(tmp_path / "graph")
    again = relspace.open_glore(tmp_path / "graph")
    assert (counts(again), again.report) == (counts(graph), graph.report)
    lines = "\ufeffMy graph\npath;relation;weight\n\n" + "".join(graph.lines()).replace("\t", ";").replace(
        ".", ","
    )
    (tmp_path / "graph.tsv").write_text(lines, newline="\r\n")
    assert (PathGraph.load(tmp_path / "graph.tsv").edges.matrix() == graph.edges.matrix()).all()
    for name in ("pair_hashes.npy", "paths.txt", "counts.npz"):
        (tmp_path / "graph" / name).write_text("cut")
        with pytest.raises(UserError, match="damaged"):
            PathGraph.load(tmp_path / "graph")


@pytest.mark.parametrize(
    "line", ["<a>\tr", "<a>\tr\tmany", "<a>\tr\t1,200", "<a>\tr\t-1", "<a>\tr\tnan", "a\tr\t1"]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "graph.tsv").write_text(f"<a>\tr\t1\n{line}\n")
    with pytest.raises(UserError, match="line 2"):
        PathGraph.load(tmp_path / "graph.tsv")


def test_count_and_show(tmp_path, capsys):
    write_instances(tmp_path / "data.jsonl", CORPUS)
    graph = str(tmp_path / "graph")
    command = ["glore", "count", "--data", str(tmp_path / "data.jsonl"), "--out", graph]
    assert (main(command), main(command)) == (0, 2)
    assert "1 with the mentions in different sentences" in capsys.readouterr().out
    assert main(["glore", "show", "--graph", graph, "--relation", "chief", "--json"]) == 0
    assert [row["path"] for row in json.loads(capsys.readouterr().out)] == [FOUNDED, LONG]
    assert main(["glore", "show", "--graph", graph, FOUNDED, path_with("left")]) == 0
    shown = capsys.readouterr().out
    assert "founder 0.50" in shown
    assert "not in the graph" in shown
    assert main(["glore", "show", "--graph", graph, "<-nsubj>##founded##<obj>"]) == 2
    assert "another label scheme" in capsys.readouterr().err
    assert main(["glore", "show", "--graph", graph, "--lines"]) == 0
    assert f"{FOUNDED}\tfounder\t0.5" in capsys.readouterr().out.splitlines()


def test_the_chunks_do_not_change_the_graph(tmp_path, monkeypatch):
    files = [tmp_path / "parsed.jsonl", tmp_path / "plain.jsonl.gz"]
    write_parsed(files[0], CORPUS)
    write_instances(files[1], CORPUS)
    for size in (1, 700, 2**20):
        monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
        monkeypatch.setattr(chunks, "INSTANCES_AT_ONCE", size % 4 + 1)
        graph, whole = count_paths(files), PathGraph.of(CORPUS * 2)
        assert (counts(graph), graph.pairs.keys.tolist()) == (counts(whole), whole.pairs.keys.tolist())


@pytest.mark.parametrize("kind", [float, str])
def test_a_parse_s_numbers_may_be_saved_as_another_kind(tmp_path, kind):
    write_parsed(file := tmp_path / "parsed.jsonl", CORPUS[:1])
    record = json.loads(file.read_text())
    record["words"] |= {name: list(map(kind, record["words"][name])) for name in ("start", "end", "parent")}
    file.write_text(json.dumps(record))
    assert count_paths(file).edges.rows == [FOUNDED]


def test_ray_s_workers_count_what_local_ones_do(tmp_path, monkeypatch):
    pytest.importorskip("en_core_web_sm")
    rows = [clause(f"A{n}", f"verb{n % 50}", f"B{n}", "x") for n in range(2 * chunks.INSTANCES_AT_ONCE)]
    files = [tmp_path / "parsed.jsonl", tmp_path / "many.jsonl", tmp_path / "raw.txt"]
    write_parsed(files[0], CORPUS)
    write_instances(files[1], rows)
    files[2].write_text("<e1>Bo</e1> founded <e2>Bolt</e2>.\n")
    (tmp_path / "facts.tsv").write_text("Bo\tfounder\tBolt\nA7\tknows\tB7\n")
    (tmp_path / "test.tsv").write_text("Q1\tchief\tQ2\n")
    job = {"facts": tmp_path / "facts.tsv", "exclude": [tmp_path / "test.tsv"]}
    here = count_paths(files, **job)
    assert counts(here)[FOUNDED, "founder"] == 2

    monkeypatch.setattr(parallel, "BYTES_WITHOUT_RAY", 0)
    there = count_paths(files, **job)
    files[0].write_text(files[0].read_text() + '{"text": "cut')
    with pytest.raises(UserError, match=r"^\S+parsed.jsonl, line 7: "):
        count_paths(files[:1])
    assert (counts(there), there.report) == (counts(here), here.report)
    assert there.pairs.keys.tolist() == here.pairs.keys.tolist()


def test_a_header_tells_the_columns_of_a_graph_s_lines(tmp_path):
    (tmp_path / "graph.csv").write_text("Weight,Note,Path,Relation\n3,x,<a>,r\n1,,<a>,s\n")
    assert PathGraph.load(tmp_path / "graph.csv").distribution("<a>") == {"r": 0.75, "s": 0.25}
