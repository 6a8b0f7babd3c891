"""Finds the examples in the manual, and types them as a newcomer would."""

import re
import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.pretrain.jobs import Process, free_port

CHECKOUT = Path(__file__).parents[2]
README = CHECKOUT / "README.md"
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(sh|python)\n((?:.*\n)*?)```$", re.MULTILINE)
SERVE = re.compile(r"^relspace serve .*\n", re.MULTILINE)
DEFAULT_PORT = ":8000"


@dataclass
class Example:
    language: str
    text: str
    runs: bool

    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [shlex.split(line, comments=True) for line in lines if line.startswith("relspace ")]


def examples_of(page):
    return [Example(language, text, not note) for note, language, text in BLOCK.findall(page.read_text())]


def follow(page, folder, environment):
    """A page's Python blocks run last, as one program. A service stays up until the page ends."""
    examples, port = [each for each in examples_of(page) if each.runs], free_port()

    def start(script):
        script = script.replace(DEFAULT_PORT, f":{port}")
        return Process("bash", "-euo", "pipefail", "-c", f'cd "$0"\n{script}', folder, **environment)

    def run(script):
        with start(script) as process:
            assert process.finish() == 0, f"{script}\n{process.output}"

    with ExitStack() as services:
        for text in (each.text for each in examples if each.language == "sh"):
            if before := SERVE.split(text)[0]:
                run(before)
            if serve := SERVE.search(text):
                assert serve.end() == len(text), "a service does not return, so nothing can follow it"
                words = shlex.split(serve[0], comments=True)
                service = services.enter_context(start(shlex.join([*words, "--port", str(port)])))
                service.wait_for(lambda service=service: "serving" in service.output, "the service")
        if program := "".join(each.text for each in examples if each.language == "python"):
            run(shlex.join([sys.executable, "-c", program]))
