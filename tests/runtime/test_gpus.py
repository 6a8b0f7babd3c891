"""Machines whose GPUs the default build of torch cannot use. A script stands in for nvidia-smi."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from relspace.apps.cli import main
from relspace.errors import UserError
from relspace.kernels import dispatch
from relspace.model.devices import choose_device
from relspace.runtime import gpus

CHECKOUT = Path(__file__).parents[2]
H100, OLD_DRIVER = ("NVIDIA H100", "9.0", "580.65.06"), ("NVIDIA A100", "8.0", "535.104.05")
V100, OLD_B200 = ("Tesla V100", "7.0", "580.65.06"), ("NVIDIA B200", "10.0", "570.86.10")
PIP = """#!/bin/sh
echo "$*" >> calls
case "$*" in *--no-deps*) exit $LACKS_IT;; *--index-url*) exit $UNREACHABLE;; esac
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    def plug(card):
        name, capability, driver = card or ("", "", "")
        answer = f'case $1 in *compute_cap) echo {capability};; *) echo "{name}, {driver}";; esac'
        write_script(tmp_path / "bin/nvidia-smi", f"#!/bin/sh\n{answer if card else 'exit 9'}\n")

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "DS_ACCELERATOR", "MAKEFLAGS", "TORCH"):
        monkeypatch.delenv(name, raising=False)
    gpus.torch_mismatch.cache_clear()
    gpus.warn_of.cache_clear()
    yield plug
    gpus.torch_mismatch.cache_clear()


@pytest.fixture
def make_setup(tmp_path):
    """The real Makefile, with a pip that only notes its calls."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    write_script(tmp_path / ".venv/bin/pip", PIP)
    write_script(tmp_path / "python", f'#!/bin/sh\n[ "$2" = venv ] || exec {sys.executable} -S "$@"\n')

    def run(*words, lacks_it=1, unreachable=0):
        (tmp_path / "calls").write_text("")
        settings = {"PYTHONPATH": str(CHECKOUT), "LACKS_IT": str(lacks_it), "UNREACHABLE": str(unreachable)}
        command = ["make", "setup", "PYTHON=./python", "TORCH_INDEXES=mirror", *words]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        return done.returncode, (tmp_path / "calls").read_text(), done.stderr

    return run


@pytest.mark.parametrize(
    ("card", "index", "extra"),
    [(None, ["cpu"], "cpu"), (H100, [], "gpu"), (OLD_DRIVER, ["cu126"], "gpu"), (V100, ["cu126"], "gpu")],
)
def test_setup_takes_the_build_of_torch_that_suits_the_machine(plug_in, make_setup, card, index, extra):
    plug_in(card)
    status, calls, _ = make_setup()
    assert status == 0 and f"--editable .[{extra}," in calls
    assert re.findall(r"torch==[\d.]+\+(\w+) --index-url mirror/\1", calls) == index
    assert make_setup()[:2] == (0, "")


def test_pips_own_sources_come_first(plug_in, make_setup):
    plug_in(None)
    assert "--index-url" not in make_setup(lacks_it=0)[1]


@pytest.mark.parametrize(("card", "installs"), [(None, True), (V100, False)])
def test_without_pytorchs_index_only_a_cpu_can_make_do_with_pypis_build(plug_in, make_setup, card, installs):
    plug_in(card)
    status, calls, _ = make_setup(unreachable=1)
    assert (status == 0) == ("--editable" in calls) == installs


def test_a_driver_too_old_for_any_build_is_named(plug_in, make_setup):
    plug_in(OLD_B200)
    status, calls, complaint = make_setup()
    assert status and not calls
    assert "driver from 570.86.10 to 580" in complaint and "make setup TORCH=cpu" in complaint
    assert make_setup("TORCH=cpu")[0] == 0


def test_a_new_gpu_replaces_the_cpus_build_and_a_login_node_keeps_the_gpus(plug_in, make_setup):
    plug_in(None)
    assert "uninstall" not in make_setup()[1]
    plug_in(H100)
    assert "uninstall -y torch faiss-cpu" in make_setup()[1]
    plug_in(None)
    assert make_setup()[:2] == (0, "")


def test_arm_gets_faiss_for_the_cpu(monkeypatch):
    cards = [gpus.Gpu("NVIDIA GH200", (9, 0), "580.65.06")]
    for machine, package in (("x86_64", "faiss-gpu"), ("aarch64", "faiss-cpu")):
        monkeypatch.setattr(platform, "machine", lambda machine=machine: machine)
        assert gpus.faiss_package(cards) == package


def install_torch(monkeypatch, cuda, card):
    """Under DeepSpeed's launcher, torch calls a GPU available even if the driver is too old to open it."""

    def capability(*_):
        if card == OLD_DRIVER:
            raise RuntimeError("The NVIDIA driver on your system is too old")
        return tuple(map(int, card[1].split(".")))

    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(cuda)))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: card[0])


@pytest.mark.parametrize(
    ("cuda", "card", "message"),
    [
        ("13.0", OLD_DRIVER, r"needs driver 580 or newer, and this machine has 535.*\+cu126 --index-url"),
        ("13.0", V100, r"has no code for the Tesla V100.*whl/cu126"),
        (None, H100, r"is built without CUDA.*\+cu130 --index-url"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_not_passed_over_in_silence(
    plug_in, monkeypatch, caplog, cuda, card, message
):
    plug_in(card)
    install_torch(monkeypatch, cuda, card)
    assert choose_device().type == choose_device().type == "cpu"
    (warning,) = caplog.messages
    assert re.search(message, warning)
    with pytest.raises(UserError, match=message):
        choose_device("cuda")


def test_a_usable_gpu_is_taken(plug_in, monkeypatch):
    plug_in(H100)
    install_torch(monkeypatch, "13.0", H100)
    assert choose_device().type == "cuda"


def test_pretraining_stops_with_the_remedy(plug_in, monkeypatch, tiny_bert, tmp_path, capfd):
    plug_in(OLD_DRIVER)
    install_torch(monkeypatch, "13.0", OLD_DRIVER)
    monkeypatch.setattr("relspace.pretrain.sampling.stream.BatchStream.connect", lambda *_: None)
    words = ["--data", CHECKOUT / "examples/dev.jsonl", "--model", tiny_bert, "--out", tmp_path / "run"]
    assert main(["pretrain", *map(str, words)]) == 2
    assert re.search("needs driver 580.*pip install.*DS_ACCELERATOR=cpu", capfd.readouterr().err)


def test_missing_python_headers_are_named_with_their_package(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "gcc")
    monkeypatch.setattr(dispatch.sysconfig, "get_config_var", lambda name: tmp_path)
    assert f"apt-get install python3.{sys.version_info.minor}-dev" in dispatch.missing_tool()
