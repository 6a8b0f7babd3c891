import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relspace.errors import UserError
from relspace.extraction import entities
from relspace.extraction.entity_types import matching_types
from relspace.extraction.full_names import entity_key, full_names
from relspace.extraction.options import TextOptions
from relspace.extraction.values import with_values
from relspace.extraction.whole_names import whole_names
from tests.tiny_models import SIZES

LABELS = dict(enumerate(["O", "B-PER", "I-PER", "B-ORG", "I-ORG"]))


def names_in(marked):
    """Of a text such as `[J]P[. Voss]P`."""
    text, runs = "", []
    for before, name, kind in re.findall(r"([^[]*)(?:\[(.*?)](.))?", marked):
        text += before + name
        runs += [(len(text) - len(name), len(text), {"P": "PER"}.get(kind, kind))] * bool(name)
    return [text[start:end] for start, end, _ in whole_names(text, runs)]


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("[J]P[. K. Rowling]P wrote [Harry and the]M [Goblet]M.", "J. K. Rowling|Harry and the Goblet"),
        ("[Akme Inc]O. sued [Bolt]O, Ltd. in the [U]L[.]O[S]L. today", "Akme Inc.|Bolt, Ltd.|U.S."),
        ("[Dr]O. [Datta]P-[Gupta]P took the [London]L-[Paris]L train", "Datta-Gupta|London|Paris"),
        ("[Finnish]M [Tampella]O [and]M [Apple]O Chief [Tim Cook]P", "Finnish|Tampella|Apple|Tim Cook"),
        ("[Kingdom]L of [Imerina]L, [Carter]O High School", "Kingdom of Imerina|Carter High School"),
        ("[Wuphf]M.[com]O", "Wuphf.com"),
    ],
)  # fmt: skip
def test_a_taggers_pieces_become_whole_names(marked, wanted):
    assert names_in(marked) == wanted.split("|")


@given(
    st.lists(st.tuples(st.sampled_from(["A", ".", " ", "of", "-", "Inc", ")", "Lake", "bo"]), st.booleans()))
)
def test_whole_names_are_in_order_and_never_empty(pieces):
    text, runs = "", []
    for piece, tagged in pieces:
        text += piece
        runs += [(len(text) - len(piece), len(text), "PER")] * (tagged and piece != " ")
    names = whole_names(text, runs)
    edges = [edge for start, end, _ in names for edge in (start, end)]
    assert edges == sorted(edges) and all(text[start:end].strip() for start, end, _ in names)


def test_patterns_find_dates_and_amounts_outside_names():
    text = "Expo 2020 paid $1.5 billion, or 12%, on 3 May 1990 and Jan. 4, 2001 for 1,200 B52s in 1938–39."
    found = [(text[start:end], kind) for start, end, kind in with_values(text, [(0, 9, "MISC")])]
    assert found == [
        *(("Expo 2020", "MISC"), ("$1.5 billion", "MONEY"), ("12%", "PERCENT"), ("3 May 1990", "DATE")),
        *(("Jan. 4, 2001", "DATE"), ("1,200", "CARDINAL"), ("1938", "DATE")),
    ]


def test_a_general_type_means_its_family_and_a_narrow_one_itself_where_it_can():
    spacy, conll = {"PERSON", "GPE", "LOC", "ORG"}, {"PER", "LOC", "ORG"}
    assert matching_types(["per", "Location"], spacy) == {"PERSON", "GPE", "LOC"}
    assert (matching_types(["GPE"], spacy), matching_types(["GPE", "company"], conll)) == (
        {"GPE"},
        {"LOC", "ORG"},
    )
    with pytest.raises(UserError, match="they have no types"):
        matching_types(["PER"], set())


def test_a_short_name_joins_the_only_full_one_that_fits():
    def joined(*sentences):
        mentions = [(*each.split("/"), n) for n, names in enumerate(sentences) for each in names.split(";")]
        return {short: full for (short, _), full in full_names(mentions).items()}

    assert joined("Ada M. Voss/PER", "Voss/PERSON;A. Voss/PER", "Ada/PER") == dict.fromkeys(
        ["Voss", "A. Voss", "Ada"], "Ada M. Voss"
    )
    assert (
        joined("Ada Voss/PER;Bo Voss/PER;New York/LOC;Nikola Tesla/PER", "Voss/PER;York/LOC;Tesla/ORG") == {}
    )
    assert joined("Bluefen Foods/ORG;Bank of New Essel/ORG", "Bluefen/ORG;BNE/ORG") == {
        "Bluefen": "Bluefen Foods",
        "BNE": "Bank of New Essel",
    }
    assert joined("Akme Cloud/ORG;Akme/ORG") == joined("Akme/ORG", "Akme Cloud/ORG") == {}
    assert entity_key("The Akme, Inc.") == entity_key("AKME") != entity_key("Akme Cloud")


@pytest.mark.parametrize("family", ["bert", "roberta", "electra"])
def test_a_token_classifier_gives_the_answers_of_transformers(family, tiny_bert, tiny_roberta, tmp_path):
    from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

    from relspace.extraction.tagger import Tagger

    tokenizer = AutoTokenizer.from_pretrained(tiny_roberta if family == "roberta" else tiny_bert)
    sizes = SIZES | {"vocab_size": len(tokenizer), "max_position_embeddings": 64, "initializer_range": 0.5}
    torch.manual_seed(0)
    model = AutoModelForTokenClassification.from_config(
        AutoConfig.for_model(family, id2label=LABELS, **sizes)
    )
    model.eval().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    rows = tokenizer(["Ada married Bo", "gates"])["input_ids"]
    wanted = torch.cat([model(torch.tensor([ids])).logits[0, 1:3].softmax(1) for ids in rows])
    found = Tagger(str(tmp_path), "cpu")._classify(rows, [[1, 2], [1, 2]])
    torch.testing.assert_close(torch.from_numpy(found), wanted, atol=1e-4, rtol=0)

    model.classifier.bias.data[1] = 1000
    model.save_pretrained(tmp_path)
    texts = ["Ada married Bo. Gates wrote", "", "abc " * 100]  # the last has more tokens than the model takes
    found = entities.hub_tagger(str(tmp_path), "cpu").find(texts)
    words = [[text[x.start : x.end] for x in mentions] for text, mentions in zip(texts, found, strict=True)]
    assert words == [["Ada", "married", "Bo", "Gates", "wrote"], [], ["abc"] * 100]


def test_the_default_tagger_gives_whole_names_and_dates():
    text = "J. K. Rowling was born in Yate on 31 July 1965. Apple Inc. paid $3 billion for Beats."
    text += " She is British."
    (found,) = entities.entity_source(TextOptions(), "cpu").find([text])
    assert [(text[each.start : each.end], each.type) for each in found] == [
        *(("J. K. Rowling", "PER"), ("Yate", "LOC"), ("31 July 1965", "DATE")),
        *(("Apple Inc.", "ORG"), ("$3 billion", "MONEY"), ("Beats", "ORG"), ("British", "NORP")),
    ]
