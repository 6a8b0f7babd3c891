"""The GPU's branches, entered on a simulated device."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import relspace
from relspace.model.encoder import verification
from relspace.model.encoder.verification import KernelCase, kernel_fault
from relspace.model.folder.stored import load_model, save_model
from relspace.runtime.isolation import call_isolated
from tests.pretrain.corpora import write_facts
from tests.pretrain.jobs import PATIENCE, free_port, history

SCENARIOS = "tests.gpu.scenarios"
CASE = KernelCase("cuda:0", 32, 1, 32, "bfloat16", "bfloat16", training=True)


@pytest.fixture(scope="module", autouse=True)
def interpreter():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        yield


@pytest.fixture(scope="module")
def inputs(tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save_model(load_model(tiny_bert), folder / "model")
    write_facts(folder / "data.jsonl", [(f"h{i}", f"t{i}", f"r{i % 2}") for i in range(8)])
    return {"model": str(folder / "model"), "data": str(folder / "data.jsonl")}


@pytest.fixture(scope="module")
def pipeline(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    (results,) = call_isolated(f"{SCENARIOS}:pipeline", inputs | {"folder": str(folder)}, seconds=PATIENCE)
    return results | {"folder": folder}


def test_the_simulation_refuses_what_cuda_does(pipeline):
    assert [name for name, refusal in pipeline["refusals"].items() if not refusal] == []


def test_every_command_runs_on_checked_kernels_and_training_is_captured_without_a_wait(pipeline):
    for name in ("pretrain", "finetune", "predict", "index", "search"):
        assert "gelu_forward" in pipeline[name]["kernels"], name
    assert pipeline["pretrain"]["graphs"] and pipeline["finetune"]["graphs"]
    assert {case["training"] for case in pipeline["checked"]} == {True, False}
    assert len(history(pipeline["folder"] / "run")) == 3


def test_a_step_waits_only_for_the_figures_of_the_step_before(pipeline):
    (wait,) = pipeline["waits of steps"][-1]
    assert wait.startswith("reporting.py")


def test_the_answers_are_those_of_the_cpu(pipeline, inputs):
    on_cpu = relspace.predict(pipeline["folder"] / "classifier", inputs["data"])
    on_gpu = map(json.loads, pipeline["predict"]["shown"].splitlines())
    assert [row["score"] for row in on_gpu] == pytest.approx([row["score"] for row in on_cpu], abs=1e-3)
    hits = relspace.open_index(pipeline["folder"] / "index").search("<e1>Ada</e1> married <e2>William</e2>.")
    found = json.loads(pipeline["search"]["shown"])
    assert [hit["score"] for hit in found] == pytest.approx([hit["score"] for hit in hits], abs=0.02)


@pytest.mark.parametrize("count", [1, 2])
def test_deepspeed_takes_every_configuration_and_the_default_step_waits_at_most_once(count, tmp_path):
    calls = [{"rank": rank, "count": count, "meeting": str(tmp_path / "meet")} for rank in range(count)]
    results = call_isolated(f"{SCENARIOS}:steps", *calls, seconds=PATIENCE)[0]
    # Reporting awaits the step before. With several ranks, DeepSpeed's wait has by then seen it end.
    assert len(results["None auto 1"]["waits"]) == count - 1
    assert len(results) == 13 and {each["on"] for each in results.values()} == {"cuda"}
    for name, result in results.items():
        np.testing.assert_allclose(
            result["figures"], results[f"1 fp32 {name[-1]}"]["figures"], 0.05, err_msg=name
        )


@pytest.fixture
def card(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "one card")
    return lambda name: monkeypatch.setattr(verification, "COMPARISON", f"{SCENARIOS}:{name}")


def test_a_verdict_is_remembered_for_its_card_and_a_crash_is_not(card, monkeypatch):
    card("crashing_comparison")
    assert "their check ended with status -6" in kernel_fault(CASE)
    card("sound_comparison")
    assert kernel_fault(CASE) is None
    card("crashing_comparison")
    assert kernel_fault(CASE) is None and kernel_fault(replace(CASE, training=False)) is None
    monkeypatch.setattr(verification, "driver_version", lambda: "a newer one")
    assert kernel_fault(CASE)


def test_one_ranks_wrong_kernel_sends_all_to_pytorch_and_is_recorded(inputs, tmp_path):
    words = ["--data", inputs["data"], "--model", inputs["model"], "--out", str(tmp_path / "run")]
    words += ["--steps", "3", "--batch-size", "8"]
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    calls = [
        {
            "environment": shared
            | {"RANK": rank, "LOCAL_RANK": rank, "XDG_CACHE_HOME": str(tmp_path / rank)},
            "words": words,
            "faulty": rank == "1",
            "log": str(tmp_path / f"{rank}.log"),
        }
        for rank in "01"
    ]
    results = call_isolated(f"{SCENARIOS}:rank_of_a_job", *calls, seconds=PATIENCE)
    assert [each["kernels"] for each in results] == [[], []]
    terminal, cause = (tmp_path / "0.log").read_text(), "the encoder differs from PyTorch's result by"
    assert "ZeRO-2, 2 x cuda" in terminal and f"all ranks run without the fast kernels: {cause}" in terminal
    assert cause in load_model(tmp_path / "run" / "model").history[-1]["ran_without_kernels"]
    assert len(history(tmp_path / "run")) == 3
