import pytest

from relspace.data.facts import read_facts, read_knowledge_base, read_names, strings
from relspace.errors import UserError
from tests.data.samples import CASES


def load(tmp_path, facts, names=None):
    (tmp_path / "facts").write_text(facts)
    (tmp_path / "names").write_text(names or "")
    return read_knowledge_base(tmp_path / "facts", names and tmp_path / "names")


def triples(base):
    ids = base.entities.to_pylist()
    return [(ids[head], base.relations[relation], ids[tail]) for head, relation, tail in base.facts]


def names_of(base):
    return {(base.entities[e].as_py(), name) for e, name in zip(base.named, strings(base.names), strict=True)}


@pytest.mark.parametrize(
    "content",
    [
        "Ada\tfounded\tAcme\nBo\tleads\tAcme\n",
        "Our facts;;\n\nAda ; founded;Acme;\n;;\nBo;leads;Acme;\n",
        ",Ada,founded,Acme\n,Bo,leads,Acme\n",
        "Our facts\nSource,Subject,Object,Predicate\nweb,Ada,Acme,founded\nweb,Bo,Acme,leads\n",
        "Head ID,Head name,Relation,Tail ID,Tail name\n1,Ada,founded,2,Acme\n3,Bo,leads,2,Acme\n",
        "person,company,relation\nAda,Acme,founded\nBo,Acme,leads\n",
        "head,relation,tail\nAda,founded,Acme\nhead,relation,tail\nBo,leads,Acme\n",
        '{"h": "Ada", "t": "Acme", "r": "founded"}\n{"r": "leads", "h": "Bo", "t": "Acme"}\n',
    ],
)
def test_every_layout_gives_the_same_facts(tmp_path, content):
    assert triples(load(tmp_path, content)) == [("Ada", "founded", "Acme"), ("Bo", "leads", "Acme")]


@pytest.mark.parametrize(
    "content",
    [
        "Q1\tAda\tA. Voss\tVoss\nQ2\tAcme\n",
        "Q1,Ada\nQ2,Acme\nQ1,A. Voss\nQ1,Voss\n",
        "Label,Description,ID,Aliases\nAda,a founder,Q1,A. Voss | Voss\nAcme,a firm,Q2,\n",
        "id\tname\taliases\nQ1\tAda\t['A. Voss', 'Voss']\nQ2\tAcme\t[]\n",
        '{"id": "Q2", "name": "Acme"}\n{"id": "Q1", "name": "Ada", "aliases": ["A. Voss", "Voss"]}\n',
    ],
)
def test_every_layout_gives_the_same_names(tmp_path, content):
    expected = {("Q1", "Ada"), ("Q1", "A. Voss"), ("Q1", "Voss"), ("Q2", "Acme")}
    assert names_of(load(tmp_path, "Q1\tfounded\tQ2\n", content)) == expected


@pytest.mark.parametrize("header", ["name\ttype\n", "Entity\tLabel\n", "name\tcategory\n", ""])
def test_types_are_not_names(tmp_path, header):
    (tmp_path / "n.tsv").write_text(f"{header}Ada Voss\tPER\nBluefen Foods\tORG\n")
    table = read_names(tmp_path / "n.tsv")
    assert (table.names.to_pylist(), table.types.to_pylist()) == (
        ["Ada Voss", "Bluefen Foods"],
        ["PER", "ORG"],
    )


def test_a_list_of_names_loses_none(tmp_path):
    (tmp_path / "n.txt").write_text("Ada\nBob\nName\nEve\n")
    assert read_names(tmp_path / "n.txt").names.to_pylist() == ["Ada", "Bob", "Name", "Eve"]


TURTLE = """@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:e1 :P1 :Tessel_Labs ; :born "1961" ; rdfs:label "Mira Oakhurst"@en, "Мира"@ru .
:P1 rdfs:label "gründete"@de, "founded"@en .
"""


def test_rdf_is_facts_and_names(tmp_path):
    base = read_knowledge_base(CASES / "layouts/ntriples/facts.nt")
    assert triples(base) == [("http://example.org/e1", "founded", "http://example.org/e2")]
    assert {name for _, name in names_of(base)} == {"Mira Oakhurst", "Tessel Labs"}
    (path := tmp_path / "f.ttl").write_text(TURTLE)
    assert {name for _, name in names_of(read_knowledge_base(path))} == {
        "Mira Oakhurst",
        "Мира",
        "Tessel Labs",
        "1961",
    }
    assert list(zip(*(column.to_pylist() for column in read_facts(path)), strict=True)) == [
        ("Mira Oakhurst", "founded", "Tessel Labs"),
        ("Mira Oakhurst", "born", "1961"),
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("f.nt", "line 2: .* no line of N-Triples"), ("f.ttl", "not Turtle")]
)
def test_broken_rdf_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text("<a:a> <a:b> <a:c> .\n<a:a> <a:b")
    with pytest.raises(UserError, match=message):
        read_facts(tmp_path / name)


def test_entities_that_are_names_keep_them_beside_their_aliases(tmp_path):
    base = load(tmp_path, "Ada Voss\tfounded\tAcme_Ltd\n", "Ada Voss\tAda\n")
    assert {name for _, name in names_of(base)} == {"Ada Voss", "Ada", "Acme_Ltd", "Acme Ltd"}


def test_names_of_one_word_are_not_taken_for_codes(tmp_path):
    base = load(tmp_path, "Gates\tfounded\tMicrosoft\n", "Microsoft\tMSFT\n")
    assert {name for _, name in names_of(base)} == {"Gates", "Microsoft", "MSFT"}


def test_kinds_of_space_and_accent_do_not_make_two_entities(tmp_path):
    base = load(tmp_path, "Zoë Ek\tr\tAcme\nZoe\u0308\u00a0Ek\ts\tAcme\n")
    assert base.entities.to_pylist() == ["Zoë Ek", "Acme"]


def test_types_follow_their_entities(tmp_path):
    base = load(tmp_path, "1\tfounded\t2\n", "id,name,type\n2,Acme,ORG\n1,Ada,\n")
    assert base.types.to_pylist() == [None, "ORG"]


@pytest.mark.parametrize(
    ("facts", "names", "message"),
    [
        ("a\tr\tb\nc\tr\n", None, "line 2: the tail is missing"),
        ("a,r,b\nAcme, Inc.,r,b\na,r,c\n", None, "line 2: the row has 4 cells"),
        ("a,Born in,b\nc,born in,d\n", None, "use one spelling"),
        ("a,born_in,b\nc,born in,d\n", None, "use one spelling"),
        ("Ada,founded,Acme\nhead,relation,tail\nBo,leads,Acme\n", None, "line 1: .* above the header"),
        ('"Ada,founded,Acme\nBo,leads,Acme\nCy",leads,Dex\n', None, "line 1: .* runs on to line 3"),
        (
            "head,relation,tail,inverse\nAda,founded,Acme,0\nAcme,leads,Bo,1\n",
            None,
            "line 3: 'inverse' may swap",
        ),
        ('{"who": "Ada", "did": "founded", "what": "Acme"}\n', None, "call three of the columns"),
        ("1\tr\t2\n", "".join(f"{n}\tfirm\n" for n in range(10)), "column 2 repeats values"),
        ("a\tr\tb\n", '"Weird Al\nBob\nEve"\n', "line 1: a quoted name runs over"),
        ("head,relation,tail\n", None, "holds no facts"),
        ("".join(f"h{n}\tt{n}\tr\n" for n in range(10)), None, "does not look like relations"),
        ("Q1\tr\tQ2\n", "1\tAda\n2\tAcme\n", "ids such as 'Q1'"),
        ("Q1\tr\tQ2\n", "Q1\tAda\n\tAcme\n", "line 2: the entity's id is missing"),
    ],
)
def test_faults_are_named(tmp_path, facts, names, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, facts, names)
