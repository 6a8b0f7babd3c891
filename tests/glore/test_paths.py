import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.instance import Entity
from relspace.data.reading import read_instances
from relspace.errors import UserError
from relspace.glore.paths.scheme import LABEL
from relspace.glore.paths.shortest import NoPath, find_path, read_path, shortest_path, tokens
from relspace.glore.paths.trees import UNIVERSAL_LABELS
from tests.glore.parsed_sentences import clause, parsed

# Each path from spaCy's labels, then from those of Universal Dependencies v1 and v2.
ALIKE = {
    "<-nsubj>##founded##<dobj>": [
        "^Henry/2/compound ^Ford/3/nsubj Founded/0/ROOT $Acme/3/dobj",
        "^Henry/3/nsubj ^Ford/1/flat founded/0/root $Acme/3/obj",
    ],
    "<-nsubjpass>##born##<nmod:in>": [
        "^Ada/3/nsubjpass was/3/auxpass born/0/ROOT in/3/prep $Leeds/4/pobj",
        "^Ada/3/nsubjpass was/3/auxpass born/0/ROOT in/5/case $Leeds/3/nmod",
        "^Ada/3/nsubj:pass was/3/aux:pass born/0/root in/5/case $Leeds/3/obl",
    ],
    "<-nmod:by>##sold##<nsubjpass>": [
        "$Acme/3/nsubjpass was/3/auxpass sold/0/ROOT by/3/agent ^Ada/4/pobj",
        "$Acme/3/nsubj:pass was/3/aux:pass sold/0/root by/5/case ^Ada/3/obl:agent",
    ],
    "<-nsubj>##capital##<nmod:of>": [
        "^Oslo/2/nsubj is/0/ROOT capital/2/attr of/3/prep $Norway/4/pobj",
        "^Oslo/3/nsubj is/3/cop capital/0/root of/5/case $Norway/3/nmod",
    ],
    "<-nsubj>": [
        "^Oslo/2/nsubj is/0/ROOT in/2/prep $Norway/3/pobj",
        "^Oslo/4/nsubj is/4/cop in/4/case $Norway/0/root",
    ],
    "<-conj:or>##a##<conj:or>": [
        "A/0/ROOT ^B/1/conj or/2/cc $C/2/conj",
        "A/0/ROOT ^B/1/conj or/1/cc $C/1/conj",
        "A/0/root ^B/1/conj or/4/cc $C/1/conj",
    ],
    "<-nsubj>##came##<nmod:out_of>": [
        "^Ada/2/nsubj came/0/ROOT out/2/prep of/3/prep $Leeds/4/pobj",
        "^Ada/2/nsubj came/0/root out/5/case of/3/fixed $Leeds/2/obl",
    ],
    "<-nsubj>##left##<advcl:after>##selling##<dobj>": [
        "^Ada/2/nsubj left/0/ROOT after/2/prep selling/3/pcomp $Acme/4/dobj",
        "^Ada/2/nsubj left/0/root after/4/mark selling/2/advcl $Acme/4/obj",
    ],
    "<-nmod:poss>##firm##<appos>": [
        "^Ada/3/poss 's/1/case firm/0/ROOT $Acme/3/appos",
        "^Ada/3/nmod:poss 's/1/case firm/0/root $Acme/3/appos",
    ],
}
SPACY_LABELS = ["nsubj", "prep", "pobj", "pcomp", "agent", "dative", "attr", "acomp", "conj", "cc", "expl"]


@pytest.mark.parametrize("path", ALIKE)
def test_every_label_scheme_gives_the_same_path(path):
    assert {shortest_path(parsed(typed)) for typed in ALIKE[path]} == {path}


def test_tacred_brings_its_own_parse(tmp_path):
    row = {
        "token": ["Ada", "works", "at", "Acme"],
        "relation": "per:employee_of",
        **{"subj_start": 0, "subj_end": 0, "obj_start": 3, "obj_end": 3},
        "stanford_head": ["2", "0", "4", "2"],
        "stanford_deprel": ["nsubj", "ROOT", "case", "nmod"],
    }
    (tmp_path / "tacred.json").write_text(json.dumps([row]))
    assert list(map(shortest_path, read_instances(tmp_path / "tacred.json"))) == [
        "<-nsubj>##works##<nmod:at>"
    ]


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("^Ada/0/ROOT $Bo/0/ROOT", NoPath.apart),
        ("^Ada/2/dep $Bo/1/dep", NoPath.broken),
        ("^Ada/0/ROOT $Bo/1/dep loop/3/dep", NoPath.broken),
        ("^Ada/0/ROOT $Bo/3/dep", NoPath.broken),
        ("^Ada/0/ROOT $Bo/-1/dep", NoPath.broken),
        ("^Bank/0/ROOT ^of/1/prep ^$Leeds/2/pobj", None),
        ("^Leeds/2/compound ^$Bank/0/ROOT", NoPath.same_word),
    ],
)
def test_odd_parses_and_overlapping_mentions(typed, why):
    assert find_path(parsed(typed)) == (why or "<nmod:of>")
    assert (shortest_path(parsed(typed)) is None) == bool(why)


@pytest.mark.parametrize("value", [None, "two", 1.5, [2]])
def test_a_parent_that_is_no_whole_number_breaks_the_parse(value):
    instance = clause("Ada", "met", "Bo")
    instance.words[0].parent = value
    assert find_path(instance) is NoPath.broken


def test_a_mention_takes_the_words_that_it_touches():
    instance = clause("Ada-led", "met", "Bo")
    assert shortest_path(replace(instance, head=Entity(0, 3))) == "<-nsubj>##met##<dobj>"
    assert find_path(replace(instance, head=Entity(0, 3), tail=Entity(4, 7))) is NoPath.same_word
    assert find_path(replace(instance, head=Entity(7, 8))) is NoPath.same_word
    assert find_path(replace(instance, words=())) is NoPath.unparsed


@st.composite
def trees(draw):
    order = draw(st.permutations(range(draw(st.integers(2, 9)))))
    forms = st.sampled_from(["is", "to", "and", "C#", "##", "<dobj>", "É", ">", "a:b"])
    cells = [""] * len(order)
    for rank, word in enumerate(order):
        parent = draw(st.sampled_from(order[:rank])) + 1 if rank else 0
        mark = {0: "^", len(order) - 1: "$"}.get(word, "")
        cells[word] = (
            f"{mark}{draw(forms)}/{parent}/{draw(st.sampled_from(SPACY_LABELS)) if rank else 'ROOT'}"
        )
    return parsed(" ".join(cells))


@given(trees())
def test_any_tree_has_a_path_that_reads_back_and_turns_round(instance):
    path = shortest_path(instance)
    assert read_path(path) == path
    assert [token.startswith("<") for token in tokens(path)] == [n % 2 == 0 for n in range(len(tokens(path)))]
    assert set(LABEL.findall(path)) <= UNIVERSAL_LABELS
    back = shortest_path(replace(instance, head=instance.tail, tail=instance.head))
    assert read_path(f"[YYY]:{':'.join(tokens(path))}:[XXX]") == back


def test_paths_as_others_write_them():
    assert read_path("[XXX]:<-nsubj>:pivot:<dobj>:[YYY]") == "<-nsubj>##pivot##<dobj>"
    assert read_path("[XXX]:<-nn>:3:30:<appos>:[YYY]") == "<-nn>##3:30##<appos>"
    assert read_path(" <-nsubj>##New York##<nmod:in>\r\n") == "<-nsubj>##new_york##<nmod:in>"
    assert read_path("<-dep>##C###<dep>") == "<-dep>##c_##<dep>"


@pytest.mark.parametrize("text", ["", "founded", "<-nsubj>##founded", "<a>##<b>", "<a>##", "[XXX]:[YYY]"])
def test_what_is_no_path_is_refused(text):
    with pytest.raises(UserError, match="not a dependency path"):
        read_path(text)
