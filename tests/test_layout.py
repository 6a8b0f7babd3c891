"""Which folder may import which."""

import ast
import inspect
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import relspace

PACKAGE = Path(__file__).parents[1] / "relspace"
PUBLIC = "the package's own functions"
SHARED = {"errors", "kernels", "data", "model", "metrics", "runtime"}
STAGES = {"pretrain", "finetune", "retrieval"}
BUILT_ON_STAGES = {"diagnosis", "glore", "extraction"}
MAY_IMPORT = {
    "kernels": {"kernels"},
    **dict.fromkeys(("data", "model", "metrics", "runtime"), SHARED),
    **{stage: SHARED | {stage} for stage in sorted(STAGES)},
    **dict.fromkeys(sorted(BUILT_ON_STAGES), SHARED | STAGES | BUILT_ON_STAGES),
    "api": SHARED | STAGES | BUILT_ON_STAGES | {"api"},
    "apps": SHARED | STAGES | BUILT_ON_STAGES | {"api", "apps", PUBLIC},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("relspace"):
                    yield [*name.split("."), PUBLIC][1]


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_folder_imports_only_what_lies_below_it(part):
    files = list((PACKAGE / part).rglob("*.py"))
    assert files
    assert {
        (path.name, other)
        for path in files
        for other in imported_parts(path)
        if other not in MAY_IMPORT[part]
    } == set()


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_no_module_imports_the_private_names_of_another(part):
    assert [
        (path.name, alias.name)
        for path in (PACKAGE / part).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("relspace")
        for alias in node.names
        if alias.name.startswith("_")
    ] == []


def test_every_folder_has_its_place():
    assert {path.name for path in PACKAGE.iterdir() if any(path.glob("*.py"))} == set(MAY_IMPORT)


def test_no_class_name_is_used_twice():
    folders = [
        *(PACKAGE / part for part in MAY_IMPORT),
        *(PACKAGE.parent / x for x in ("launch", "benchmarks")),
    ]
    names = Counter(
        node.name
        for folder in folders
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("package", [relspace, relspace.glore], ids=lambda package: package.__name__)
def test_every_job_is_typed_and_documented_with_its_arguments_and_an_example(package):
    source = Path(package.__file__).read_text()
    for name in (name for names in package.JOBS.values() for name in names):
        job = getattr(package, name)
        assert f"import {name} as {name}\n" in source
        assert "Args:" in job.__doc__ and ">>> " in job.__doc__, name
        assert [each for each in inspect.signature(job).parameters if each not in job.__doc__] == [], name


def test_every_command_has_help_that_needs_no_slow_library():
    script = """
import sys
from relspace.apps.cli import COMMANDS, main
from relspace.apps.commands import glore
for command in [*COMMANDS, *(f"glore {name}" for name in glore.COMMANDS)]:
    try:
        main([*command.split(), "--help"])
    except SystemExit as stop:
        assert stop.code == 0
assert not {"torch", "transformers", "ray", "faiss", "spacy", "scipy", "matplotlib"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "relspace glore suggest" in result.stdout


def test_fine_tuning_and_search_need_no_deepspeed_ray_or_triton(tiny_bert, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["deepspeed", "ray", "triton"]))
from relspace.apps.cli import main
model, data = sys.argv[1:]
assert main(["finetune", "--model", model, "--train", data, "--out", "tuned", "--epochs", "1"]) == 0
assert main(["index", "--model", "tuned", "--data", data, "--out", "index"]) == 0
assert main(["search", "--index", "index", "<e1>a</e1> wrote <e2>b</e2>"]) == 0
assert main(["pretrain", "--model", model, "--data", data, "--out", "run"]) == 2
"""
    words = [sys.executable, "-c", script, tiny_bert, PACKAGE.parent / "examples" / "dev.jsonl"]
    result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "`pretrain` extra" in result.stderr
