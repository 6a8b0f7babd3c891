"""The `relspace` command. Only the chosen command's module is imported, so help and errors are quick."""

import atexit
import importlib
import io
import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from typing import NoReturn, get_type_hints

from relspace.errors import IN_COMMAND, JobError, UserError
from relspace.runtime.process import environment, patched
from relspace.runtime.terminal import without_controls

SECONDS_FOR_FIRST_RANK = 10
COMMANDS = {
    "inspect": "show a file's format and counts",
    "convert": "write any readable file as JSON lines",
    "download": "fetch a public benchmark",
    "align": "label raw text with a table of facts",
    "prepare": "tokenise a pre-training corpus",
    "pretrain": "train the encoder on sentence pairs",
    "finetune": "train a classifier",
    "evaluate": "score a classifier on a labelled file",
    "predict": "label a file with a classifier",
    "score": "score an answer file against a key",
    "crossval": "cross-validate, or test whether pre-training helped",
    "study": "measure how much comes from context and from names",
    "fewshot": "score an encoder on N-way K-shot episodes",
    "extract": "turn raw documents into scored triples",
    "facts": "merge triples into facts, as a table or a graph",
    "export": "write a model as ONNX",
    "index": "build a search index",
    "search": "find sentences with a similar relation",
    "discover": "list the relations that an index holds",
    "serve": "serve an index as an HTTP API and a web page",
    "doctor": "check this machine's fast path, and measure its speed",
    "glore": "dependency paths and their global statistics (GloRE+)",
}


def usage(prog: str, commands: dict[str, str]) -> str:
    rows = "\n".join(f"  {name:<10}{purpose}" for name, purpose in commands.items())
    return f"usage: {prog} COMMAND [--help] ...\n\ncommands:\n{rows}"


def parse(flags: type, words: Sequence[str], prog: str, speaks: bool) -> object:
    """tyro would put the `UserError` of a group of settings in a box of its own."""
    import tyro

    style = (tyro.conf.FlagCreatePairsOff, tyro.conf.OmitArgPrefixes)
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.cli(flags, args=words, prog=prog, config=style, console_outputs=speaks)
    except SystemExit as stop:
        cause: BaseException | None = stop
        while cause := cause and cause.__context__:
            if isinstance(cause, UserError):
                raise cause from None
        sys.stderr.write(complaint.getvalue())
        raise


def dispatch(words: Sequence[str], commands: dict[str, str], group: Sequence[str] = ()) -> None:
    """A package with COMMANDS of its own is a group of commands."""
    if not words or words[0] in ("-h", "--help"):
        print(usage(" ".join(["relspace", *group]), commands))
        return
    name, *words = words
    if name not in commands:
        raise UserError(f"unknown command {name!r}; choose from {', '.join(commands)}")
    command = importlib.import_module(".".join(["relspace.apps.commands", *group, name]))
    if hasattr(command, "COMMANDS"):
        dispatch(words, command.COMMANDS, [*group, name])
        return
    speaks = name != "pretrain" or os.environ.get("RANK", "0") == "0"
    try:
        flags = get_type_hints(command.run)["arguments"]
        command.run(parse(flags, words, " ".join(["relspace", *group, name]), speaks))
    except (UserError, SystemExit):
        if not speaks:
            # Ranks share their mistakes, and the launcher ends this one once the first has told the user.
            time.sleep(SECONDS_FOR_FIRST_RANK)
        raise


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(without_controls(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def as_command() -> Iterator[None]:
    """The library's messages name flags, and its log goes to standard error."""
    log = logging.getLogger("relspace")
    level = log.level
    log.setLevel(logging.INFO)
    try:
        with environment(**{IN_COMMAND: "1"}), patched(log, handlers=[NoteHandler()], propagate=False):
            yield
    finally:
        log.setLevel(level)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the locale cannot show
    try:
        with as_command():
            dispatch(sys.argv[1:] if argv is None else argv, COMMANDS)
    except (UserError, JobError) as error:
        print(f"relspace: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        # The reader left, as `head` does; keep the flush at exit from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"relspace: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def run_process(argv: Sequence[str] | None = None) -> NoReturn:
    """`main` as a whole process. Exit handlers run, but the slow teardown of torch is skipped."""
    status: int | None = None

    @atexit.register  # before the libraries' handlers, so that it runs after them
    def leave() -> None:
        with suppress(OSError):  # Python's own exit then reports it
            sys.stdout.flush()
            sys.stderr.flush()
            if status is not None:
                os._exit(status)

    sys.exit(status := main(argv))
