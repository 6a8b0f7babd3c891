import json
from pathlib import Path

import pytest

from relspace.data.json_lines import write_instances
from relspace.model.folder.stored import load_model
from tests.finetune.sentences import cued


def test_a_frozen_encoder_is_scored_every_way(cli):
    Path("relations.json").write_text(json.dumps({label: label for label in ("founded", "married", "wrote")}))
    command = "fewshot --model @classifier --data @dev.jsonl --ways 3 --episodes 50 --json"
    report = cli(f"{command} --neighbours 5")
    assert (report["metric"], report["score"]) == ("3-way 1-shot accuracy, cosine", 100)
    assert report["neighbour_precision"] == 100
    assert report["trained_relations"] == ["founded", "married", "wrote"]
    described = cli(f"{command} --descriptions relations.json")["accuracies"]
    assert set(described) == {"cosine", "dot", "centred", "with descriptions", "zero-shot"}
    assert cli(f"{command} --descriptions relations.json --shots 0")["score"] > 60
    assert cli(f"{command} --marking OnlyM")["score"] < 60


def test_training_sentences_are_noticed_under_other_labels(cli):
    write_instances(Path("renamed.jsonl"), cued(8, cues={"P112": "founded", "P26": "married", "P50": "born"}))
    report = cli("fewshot --model @classifier --data renamed.jsonl --ways 2 --episodes 5 --json")
    assert report["trained_relations"] == ["P112", "P26"]


def test_descriptions_must_cover_the_data(cli):
    Path("relations.json").write_text('{"wrote": "wrote"}')
    assert "'founded'" in cli(
        "fewshot --model @encoder --data @dev.jsonl --ways 2 --descriptions relations.json", 2
    )


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_episodic_training_beats_the_frozen_encoder(cli, similarity):
    command = f"fewshot --data @dev.jsonl --ways 3 --episodes 100 --similarity {similarity} --json"
    before = cli(f"{command} --model @encoder")["score"]
    after = cli(
        f"{command} --model @encoder --train @train.jsonl --dev @train.jsonl --steps 120 --lr 3e-3 --out out"
    )
    assert before < 60 and after["score"] > 80
    assert cli(f"{command} --model out") == after
    assert load_model("out").head is None
