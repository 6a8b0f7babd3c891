"""The package as users get it: from a wheel or a git URL, outside the checkout."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pretrain.jobs import LAUNCH, PROGRAMS

CHECKOUT = Path(__file__).parents[1]
PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-compile",
    "--no-build-isolation",
    "--target",
]


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", CHECKOUT, folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(clone, tmp_path_factory):
    dist, site = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, clone)
    run(*PIP, site, *dist.glob("*.whl"))
    return site


def files_in(package):
    walk = os.walk(package, followlinks=True)
    return {Path(folder, name).relative_to(package) for folder, _, names in walk for name in names}


def test_both_installs_hold_every_source_file_under_one_name(clone, from_wheel, tmp_path):
    run(*PIP, tmp_path, f"git+file://{clone}")
    for site in (from_wheel, tmp_path):
        assert files_in(site / "relspace") == files_in(clone / "relspace")
        assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "relspace"}


def test_the_demo_runs_from_the_wheel_on_the_real_built_in_encoder(from_wheel, tmp_path):
    path = f"{from_wheel / 'bin'}:{PROGRAMS}:{os.environ['PATH']}"
    settings = {"PATH": path, "PYTHONPATH": str(from_wheel), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = {"cwd": tmp_path, "env": os.environ | settings}
    assert str(from_wheel) in run(
        sys.executable, "-c", "import relspace; print(relspace.__file__)", **options
    )

    shown = run("bash", LAUNCH / "demo.sh", **options)
    (out,) = tmp_path.glob("runs/demo-*")
    with (out / "triples.csv").open(encoding="utf-8-sig") as file:
        assert {(row["head"], row["relation"], row["tail"]) for row in csv.DictReader(file)} == {
            ("Mira Olsen", "born in", "Bergen"),
            ("Tidewater Labs", "founded by", "Mira Olsen"),
            ("Tidewater Labs", "subsidiary of", "Orion Group"),
        }
    assert shown.partition("$ relspace search")[2].count("[founded]") == 5


def test_spacy_finds_the_component_without_an_import(from_wheel, tmp_path):
    script = "import spacy; print(spacy.blank('en').has_factory('relspace'))"
    environment = os.environ | {"PYTHONPATH": str(from_wheel)}
    assert run(sys.executable, "-c", script, cwd=tmp_path, env=environment) == "True\n"
