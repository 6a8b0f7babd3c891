import json
import sys

import pytest

from relspace.apps.cli import main
from relspace.diagnosis import checks
from relspace.runtime.isolation import IsolatedError, call_isolated

SMALL = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}


@pytest.fixture(autouse=True)
def small_model(monkeypatch):
    monkeypatch.setattr(checks, "BERT_BASE", SMALL)


def test_a_sound_machine_passes_every_check(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] and report["versions"]["deepspeed"]
    assert {each["check"]: each["status"] for each in report["checks"]} == dict.fromkeys(
        ["device", "kernels", "deepspeed", "ray", "faiss", "speed"], "pass"
    )
    assert "2 x cpu" in report["checks"][2]["detail"]
    assert min(report["speed"].values()) > 0


def test_a_missing_library_is_skipped_and_a_wrong_kernel_fails_with_a_remedy(monkeypatch, capsys):
    for name in ("deepspeed", "ray", "faiss"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(checks, "measure_errors", lambda case: {"AdamW": float("nan")})
    monkeypatch.setattr(
        checks, "call_isolated", lambda *_, **__: [{"sentences_per_second": 100, "form": "bf16"}]
    )
    assert main(["doctor"]) == 1
    shown, complaint = capsys.readouterr()
    assert "FAIL  kernels    AdamW differs" in shown and "make setup" in shown
    assert shown.count("not installed") == 3 and "pip install faiss-cpu" in shown
    assert "encodes 100 sentences/s" in shown and "pre-trains" not in shown
    assert complaint == "relspace: failed: kernels\n"


def test_a_crash_is_named_and_ends_the_calls_that_wait():
    assert call_isolated("json:loads", {"s": "[1]"}, {"s": "2"}, seconds=60) == [[1], 2]
    waits = {"stmt": "import time; time.sleep(600)", "number": 1}
    with pytest.raises(IsolatedError, match=r"status 1 \(ZeroDivisionError"):
        call_isolated("timeit:timeit", waits, {"stmt": "1 / 0"}, seconds=60)
    with pytest.raises(IsolatedError, match=r"did not end within 0\.2 seconds"):
        call_isolated("timeit:timeit", waits, seconds=0.2)
