"""Which folder may import which."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "relspace"
SHARED = {"errors", "kernels", "data", "model", "metrics", "runtime"}
STAGES = {"pretrain", "finetune", "retrieval"}
MAY_IMPORT = {
    "kernels": {"kernels"},
    **dict.fromkeys(("data", "model", "metrics", "runtime"), SHARED),
    **{stage: SHARED | {stage} for stage in sorted(STAGES)},
    **dict.fromkeys(("glore", "extraction"), SHARED | STAGES | {"glore", "extraction"}),
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("relspace"):
                    yield [*name.split("."), "the package's own functions"][1]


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


@pytest.mark.parametrize("part", [*MAY_IMPORT, "apps"])
def test_no_module_imports_the_private_names_of_another(part):
    assert [
        (path.name, alias.name)
        for path in (PACKAGE / part).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("relspace")
        for alias in node.names
        if alias.name.startswith("_")
    ] == []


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
