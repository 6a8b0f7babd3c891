import pytest

from relspace.data.marked_text import parse_marked
from relspace.data.overlap import Exclusion
from relspace.data.statistics import Statistics
from relspace.errors import UserError
from tests.data.samples import read

SENTENCE = "In the summer of that long year <e1>Ada</e1> married <e2>William</e2> in Surrey."


def instance(text, ids=(None, None), label="P26"):
    made = parse_marked(text)
    (made.head.id, made.tail.id), made.labels = ids, (label,)
    return made


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (
            instance("in the summer of that long year ada <e1>married</e1> william in <e2>surrey</e2> ."),
            "sentence",
        ),
        (instance(SENTENCE + " It rained.", ("Q8", "Q9")), "sentence"),
        (instance("<e1>King</e1> met <e2>Byron</e2>", ("Q2", "Q1")), "entity pair"),
        (instance("<e1>WILLIAM</e1> met <e2>Ada</e2>"), "entity pair"),
        (instance("<e1>William</e1> met <e2>Ada</e2>", ("m.01", "m.02")), "entity pair"),
        (instance("<e1>William</e1> met <e2>Ada</e2>", ("Q8", "Q9")), "relation"),
        (instance("<e1>Bo</e1> met <e2>Ada</e2>", label="P1"), None),
        (instance("<e1>Bo</e1> met <e2>Ada</e2>", label="NA"), None),
    ],
)
def test_reasons(candidate, reason):
    held_out = [instance(SENTENCE, ("Q1", "Q2")), instance("<e1>x</e1> <e2>y</e2>", label="NA")]
    assert Exclusion(held_out, relations=True).reason(candidate) == reason
    assert Exclusion(held_out).reason(candidate) == (None if reason == "relation" else reason)
    if reason != "sentence":
        shared = Statistics([candidate]).overlap(Statistics(held_out))
        assert shared["entity_pairs"] == (reason == "entity pair")


def test_relation_ids_cannot_be_excluded_by_names():
    exclusion = Exclusion([instance(SENTENCE, label="spouse")], relations=True)
    assert exclusion.reason(instance("<e1>a</e1> <e2>b</e2>")) is None
    with pytest.raises(UserError, match="--label-names"):
        exclusion.check_relations_compared(["P26"])


@pytest.fixture(scope="module")
def named(real_data):
    return lambda name: read(real_data / name, label_names=real_data / "fewrel/pid2name.json")[0]


@pytest.fixture(scope="module")
def evaluation(named):
    return named("fewrel/val_wiki.json.gz"), named("wiki80/dev.txt.gz")


@pytest.mark.parametrize(
    ("name", "with_fewrel", "with_wiki80"),
    [
        ("lama_trex", (32, 52, 3), (25, 50, 22)),
        ("rebel", (1, 10, 13), (1, 1, 71)),
        ("redocred/test_revised.json.gz", (1, 15, 8), (2, 8, 50)),
        ("wiki80/train_0.1.txt.gz", (807, 795, 16), (23, 5, 80)),
        ("wiki80/train_0.01.txt", (81, 82, 16), (0, 0, 80)),
        ("leak_free/trex_pretrain.jsonl.gz", (0, 0, 0), (0, 0, 19)),
        ("leak_free/fewrel64_train.jsonl.gz", (0, 0, 0), (0, 0, 64)),
    ],
)
def test_known_overlaps(named, evaluation, name, with_fewrel, with_wiki80):
    candidate = Statistics(each for each in named(name) if each.labels != ("NA",))
    shared = [tuple(candidate.overlap(Statistics(other)).values()) for other in evaluation]
    assert shared == [with_fewrel, with_wiki80]


def test_exclusion_removes_what_the_leak_free_corpus_lacks(named, evaluation):
    exclusion = Exclusion(evaluation[0] + evaluation[1])
    distinct = {(i.text, i.head.id, i.tail.id, i.labels): i for i in named("lama_trex")}
    assert sum(bool(exclusion.reason(each)) for each in distinct.values()) == 510 + 4
    assert not any(map(exclusion.reason, named("leak_free/trex_pretrain.jsonl.gz")))
