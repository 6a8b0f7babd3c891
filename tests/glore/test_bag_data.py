import gzip
import json

import numpy as np
import pytest

from relspace.apps.cli import main
from relspace.data.marked_text import parse_marked
from relspace.data.reading import read_instances
from relspace.errors import UserError
from relspace.glore.bags.data import Bags
from relspace.glore.bags.scores import BagLabels
from relspace.glore.bags.training import hold_out


def row(text, label="NA", ids=(None, None)):
    instance = parse_marked(text)
    instance.labels, (instance.head.id, instance.tail.id) = (label,), ids
    return instance


def bags_in(*paths):
    return Bags.of(read_instances(paths, labelled=True))


def nyt10_line(text, head, tail, relation):
    def entity(name, mid):
        return {"id": mid, "name": name, "pos": [text.index(name), text.index(name) + len(name)]}

    return json.dumps({"text": text, "relation": relation, "h": entity(*head), "t": entity(*tail)})


def test_nyt10_s_lines_are_bagged_by_id_and_a_repeated_sentence_counts_once(tmp_path):
    town, namesake, land = ("Orvik", "m.01"), ("Orvik", "m.02"), ("Veldria", "m.03")
    lines = [
        nyt10_line("Orvik is the capital of Veldria .", land, town, "/location/country/capital"),
        nyt10_line("Orvik , a painter , left Veldria .", land, namesake, "NA"),
        nyt10_line("Orvik is the capital of Veldria .", land, town, "/location/location/contains"),
        nyt10_line("Orvik is the capital of Veldria .", town, land, "NA"),
        nyt10_line("Rain fell on Old Orvik , Veldria .", land, ("Old Orvik", "m.01"), "NA"),
    ]
    (tmp_path / "nyt10_test.txt").write_text("\n".join(lines))
    bags = bags_in(tmp_path / "nyt10_test.txt")
    assert bags.sizes.tolist() == [2, 1, 1]
    assert [each.text[:4] for each in bags.sentences] == ["Orvi", "Rain", "Orvi", "Orvi"]
    assert not any(each.labels for each in bags.sentences)
    labels = BagLabels(["/location/location/contains", "/people/person/nationality"], "NA")
    gold = labels.gold(bags)
    assert gold.true.tolist() == [[True, False], [False, False], [False, False]]
    assert gold.facts == 2  # the capital too, which the model cannot find
    assert labels.targets_of(bags) == [["/location/location/contains"], ["NA"], ["NA"]]


def test_rows_without_ids_are_bagged_by_name_and_direction():
    bags = Bags.of(
        [
            row("<e1>Ada  Lee</e1> wrote <e2>C</e2>"),
            row("<e2>Ada Lee</e2> wrote <e1>C</e1>"),
            row("<e1>Ada Lee</e1> wrote <e2>C++</e2>"),
            row("<e2>c</e2> is by <e1>ADA LEE</e1>"),
            row("<e1>Bo</e1> wrote <e2>D</e2>", ids=("ada lee", "c")),
        ]
    )
    assert bags.sizes.tolist() == [2, 1, 1, 1]


def document(verb, relation):
    def mention(name, sentence, start):
        return {"name": name, "sent_id": sentence, "pos": [start, start + 1], "type": "PER"}

    return {
        "title": "The same title",
        "sents": [["Ada", verb, "Bo"], ["Cy", "slept"], ["Bo", "thanked", "Lovelace"]],
        "vertexSet": [
            [mention("Lovelace", 2, 2), mention("Ada", 0, 0)],
            [mention("Cy", 1, 0)],
            [mention("Bo", 0, 2), mention("Bo", 2, 0)],
        ],
        "labels": [{"h": 0, "t": 2, "r": relation}],
    }


@pytest.mark.parametrize("layout", ["list", "lines", "folder", "converted"])
def test_a_docred_bag_has_all_mentions_of_one_document_s_pair(tmp_path, layout):
    documents, path = [document("married", "P26"), document("taught", "P802")], tmp_path / "data"
    if layout == "folder":
        path.mkdir()
        for number, each in enumerate(documents):
            (path / f"{number}.json").write_text(json.dumps([each]))
    else:
        path.write_text(json.dumps(documents) if layout == "list" else "\n".join(map(json.dumps, documents)))
    if layout == "converted":
        original, path = path, tmp_path / "converted.jsonl"
        assert main(["convert", str(original), "--out", str(path)]) == 0
    bags = bags_in(path)
    assert bags.sizes.tolist() == [2, 2, 2, 2]
    assert bags.labels == [("P26",), ("NA",), ("P802",), ("NA",)]
    assert [each.name(each.head) for each in bags.sentences[:4]] == ["Ada", "Lovelace", "Bo", "Bo"]


def test_docred_s_rows_have_distinct_ids_and_its_entities_none_so_that_they_compare_by_name(tmp_path):
    (tmp_path / "data").write_text(json.dumps([document("married", "P26"), document("taught", "P802")]))
    rows = list(read_instances(tmp_path / "data"))
    assert len({each.id for each in rows}) == len(rows) == 8
    assert {(each.head.id, each.tail.id) for each in rows} == {(None, None)}


@pytest.mark.parametrize("seed", range(3))
def test_held_out_bags_share_no_sentence_and_no_pair_with_training(seed):
    rows = []
    for n in range(30):
        rows += [
            row(f"<e1>A{n}</e1> met <e2>B{n}</e2> in C{n}.", "met"),
            row(f"<e1>A{n}</e1> met B{n} in <e2>C{n}</e2>."),
            row(f"<e1>C{n}</e1> honoured <e2>A{n}</e2>."),
        ]
    train, dev = hold_out(Bags.of(rows), seed)
    assert (len(train.apart_from(dev.sentences)), len(dev)) == (81, 9)


def test_holding_out_takes_no_label_away_from_training():
    bags = Bags.of(row(f"<e1>A{n}</e1> met <e2>B</e2>", f"label {n}") for n in range(20))
    assert hold_out(bags, 0)[0].label_names == bags.label_names


def test_redocred_s_bags_hold_each_same_sentence_fact_once(real_data):
    path = real_data / "redocred" / "dev_revised.json.gz"
    facts = 0
    for each in json.loads(gzip.decompress(path.read_bytes())):
        places = [{mention["sent_id"] for mention in mentions} for mentions in each["vertexSet"]]
        facts += len({(f["h"], f["t"], f["r"]) for f in each["labels"] if places[f["h"]] & places[f["t"]]})
    assert BagLabels(["P17"], "NA").gold(bags_in(path)).facts == facts


def test_a_bag_that_shares_its_pair_or_a_sentence_with_held_out_rows_is_left_out_whole():
    bags = Bags.of(
        [
            row("<e1>Ada</e1> met <e2>Bo</e2>", ids=("1", "2")),
            row("<e1>Lovelace</e1> saw <e2>Bo</e2>", ids=("1", "2")),
            row("<e1>Cy</e1> met <e2>Di</e2> and Ed"),
            row("<e1>Ada</e1> met <e2>Cy</e2>", "met"),
        ]
    )
    held_out = [row("<e1>Bo</e1> wed <e2>Ada</e2>"), row("Cy met <e1>Di</e1> and <e2>Ed</e2>")]
    left = bags.apart_from(held_out)
    assert ([each.text for each in left.sentences], left.labels) == (["Ada met Cy"], [("met",)])


@pytest.mark.parametrize("ours", ["NA", None])
def test_another_usual_name_for_no_relation_is_no_fact(ours):
    bags = Bags.of([row("<e1>a</e1> <e2>b</e2>", "no_relation"), row("<e1>a</e1> <e2>c</e2>", "wed")])
    gold = BagLabels(["wed"], ours).gold(bags)
    assert gold.facts == 1 and np.flatnonzero(gold.true).tolist() == [1]


@pytest.mark.parametrize(
    ("label", "message"),
    [("NA", "no entity pair has a relation"), ("Wed", "spelling"), ("P26", "label_names")],
)
def test_labels_that_cannot_be_scored_are_refused(label, message):
    with pytest.raises(UserError, match=message):
        BagLabels(["wed"], "NA").gold(Bags.of([row("<e1>a</e1> <e2>b</e2>", label)]))
