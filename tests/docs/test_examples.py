"""The README's and the manual's examples, typed in one folder. A tiny model stands in for the hub's."""

import importlib
import re
import shutil

import pytest
import tyro

from relspace.apps.cli import main
from relspace.extraction.options import DEFAULT_TAGGER
from tests.docs.examples import BLOCK, CHECKOUT, PAGES, README, examples_of, follow
from tests.tiny_models import write_tiny_tagger

HUB_MODEL = "models--google--bert_uncased_L-2_H-128_A-2"
REVISION = "0" * 40


def name_of(page):
    return page.stem


@pytest.fixture(scope="module")
def after_the_readme(tiny_bert, tmp_path_factory):
    folder, hub = tmp_path_factory.mktemp("newcomer"), tmp_path_factory.mktemp("hub")
    for name in ("examples", "launch"):
        shutil.copytree(CHECKOUT / name, folder / name)
    shutil.copytree(tiny_bert, hub / HUB_MODEL / "snapshots" / REVISION)
    (hub / HUB_MODEL / "refs").mkdir()
    (hub / HUB_MODEL / "refs" / "main").write_text(REVISION)
    name, revision = DEFAULT_TAGGER.split("@")
    write_tiny_tagger(hub / f"models--{name.replace('/', '--')}" / "snapshots" / revision)
    environment = {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1", "no_proxy": "localhost,127.0.0.1"}
    follow(README, folder, environment)
    return folder, environment


def test_the_readme_leaves_what_the_manual_goes_on_from(after_the_readme):
    folder, _ = after_the_readme
    assert {path.name for path in folder.iterdir()} == {"examples", "launch", "runs"}
    assert {"first.ttl", "classifier", "index"} <= {path.name for path in (folder / "runs").iterdir()}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(e.runs for e in examples_of(page))], ids=name_of
)
def test_a_page_can_be_typed_and_writes_only_to_runs(page, after_the_readme):
    folder, environment = after_the_readme
    if "glore" in page.name:
        pytest.importorskip("en_core_web_sm")
    before = set(folder.iterdir())
    follow(page, folder, environment)
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("page", [README, *PAGES], ids=name_of)
def test_a_page_hides_no_command_from_these_tests(page, monkeypatch):
    prose = BLOCK.sub("", page.read_text())
    assert not re.findall(r"^ *(?:\$ )?(?:relspace \w+ -|python -m |deepspeed |curl ).*", prose, re.MULTILINE)
    for module in re.findall(r"python -m (benchmarks\.\w+)", page.read_text()):
        assert importlib.util.find_spec(module)

    def parse_only(*arguments, parse=tyro.cli, **options):
        parse(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(tyro, "cli", parse_only)
    for words in (words for each in examples_of(page) if not each.runs for words in each.commands()):
        assert main(words[1:]) == 130


@pytest.mark.parametrize("page", [README, *PAGES], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    assert page == README or f"docs/{page.name}" in README.read_text()
