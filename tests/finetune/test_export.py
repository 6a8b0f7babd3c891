import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import relspace
from relspace.finetune import export
from tests.finetune.sentences import cued, sentence

ROWS = [*cued(5, seed=4), sentence("ab cd", "the " * 200 + "wrote", "ef")]


@pytest.mark.parametrize(
    "options",
    [{}, {"recipe": "rbert", "loss": "multi-label"}, {"head": "pooler", "marking": "typed-punct"}],
    ids=str,
)
def test_onnx_runtime_gives_the_classifier_s_probabilities(cli, files, options):
    model = relspace.train_classifier(
        cued(32), files / "encoder", dev=cued(8, 1), epochs=3, lr=3e-3, **options
    )
    model.save("model")
    assert cli("export --model model --out model.onnx --json")["outputs"] == ["vectors", "probabilities"]
    session = onnxruntime.InferenceSession("model.onnx")
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    for rows in (ROWS, ROWS[:1]):
        vectors, probabilities = session.run(None, export.onnx_inputs(model, rows))
        np.testing.assert_allclose(vectors, model.encode(rows), atol=1e-4)
        expected = [[row[label] for label in labels] for row in model.probabilities(rows)]
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    assert str(Path(relspace.__file__).parents[1]).encode() not in Path("model.onnx").read_bytes()


def test_an_export_that_answers_otherwise_is_not_kept(cli, tiny_roberta, monkeypatch):
    assert relspace.export(tiny_roberta, "right.onnx").outputs == ["vectors"]
    forward = export.PaddedModel.forward

    def doubled(self, input_ids, attention_mask, markers):
        return (2 * forward(self, input_ids, attention_mask, markers)[0],)

    monkeypatch.setattr(export.PaddedModel, "forward", doubled)
    assert "differ from the model's" in cli("export --model @encoder --out wrong.onnx", 1)
    assert [path.name for path in Path().iterdir()] == ["right.onnx"]


def test_what_cannot_be_exported_is_refused(cli, files):
    assert "end it in .onnx" in cli("export --model @classifier --out model.bin", 2)
    for recipe, start, cause in (
        ("cnn", {}, "CNN"),
        ("rationale", {"model": files / "encoder"}, "every token"),
    ):
        with pytest.raises(relspace.UserError, match=cause):
            relspace.export(
                relspace.train_classifier(cued(8), recipe=recipe, epochs=1, **start), "model.onnx"
            )
