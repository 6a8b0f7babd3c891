import pytest
import torch

from relspace.finetune.decision import Decision
from relspace.finetune.losses import confidence_loss


def test_confidence_loss_has_its_worked_value_and_gradient():
    logits = torch.tensor([[2.0, 0, -1]], requires_grad=True)
    loss = confidence_loss(logits, torch.zeros(1, 3))
    loss.backward()
    assert loss.item() == pytest.approx(1.297533, abs=1e-5)
    assert logits.grad[0].tolist() == pytest.approx([0.72271, -0.51211, -0.21060], abs=1e-5)


def test_a_confident_mistake_keeps_its_gradient():
    logits = torch.tensor([[200.0, 0, 0], [0, 200, 0]], requires_grad=True)
    confidence_loss(logits, torch.tensor([[0.0, 0, 0], [0, 1, 0]])).backward()
    assert logits.grad.flatten().tolist() == pytest.approx([0.5, -0.25, -0.25, 0, 0, 0], abs=1e-4)


def test_multi_label_answers_all_above_a_half_then_the_best_then_none():
    decision = Decision(["NA", "a", "b"], "NA", "multi-label", threshold=0.3)
    logits = torch.tensor([[0.6, 0.9], [0.4, 0.1], [0.2, 0.1]]).logit()
    assert decision.answers(logits) == [("b", "a"), ("a",), ("NA",)]
    assert decision.predict(logits)[2].score == pytest.approx(0.8)


def test_the_temperature_makes_scores_match_accuracy():
    logits = torch.tensor([[4.0, 0]] * 100)
    tuned = Decision(["a", "b"]).with_best_temperature(logits, [("a",)] * 75 + [("b",)] * 25)
    assert tuned.predict(logits)[0].score == pytest.approx(0.75, abs=0.02)
