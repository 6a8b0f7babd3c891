"""A job in a process of its own, since DeepSpeed, Ray and the ranks change the one that they run in."""

import logging
import os
import pickle
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from relspace.errors import JobError, UserError
from relspace.pretrain.settings import PretrainingJob
from relspace.runtime.progress import Progress

STEP_LINE = re.compile(r"step ([\d,]+)/[\d,]+ +loss (\S+)")

log = logging.getLogger(__name__)


def run_in_subprocess(job: PretrainingJob) -> None:
    """The job's lines go to the log, and its steps to a progress bar. An interrupt lets it save first."""
    with TemporaryDirectory() as scratch:
        (letter := Path(scratch, "job")).write_bytes(pickle.dumps(job))
        # A launcher's RANK would make the job wait for others.
        environment = {name: value for name, value in os.environ.items() if name != "RANK"}
        words = [sys.executable, "-m", __name__, str(letter)]
        child = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        )
        try:
            last = _follow(child, job)
        except BaseException:
            child.terminate()
            raise
        finally:
            child.communicate()
        if isinstance(outcome := pickle.loads(letter.read_bytes()), Exception):
            raise outcome
        if child.returncode:
            raise JobError(f"pre-training ended with status {child.returncode}: {last}")


def _follow(child: subprocess.Popen[str], job: PretrainingJob) -> str:
    line, done = "", 0
    with Progress("step", job.training.steps) as progress:
        for line in child.stdout or ():
            if found := STEP_LINE.match(line):
                steps = int(found[1].replace(",", "")) - done
                progress.advance(steps, units=steps * job.training.sentences, loss=float(found[2]))
                done += steps
            else:
                log.info(line.rstrip())
    return line.strip()


def _run(letter: Path) -> None:
    from relspace.pretrain.job import run_job

    try:
        run_job(pickle.loads(letter.read_bytes()))
    except (UserError, JobError, OSError) as error:
        with suppress(OSError):
            letter.write_bytes(pickle.dumps(error))
        sys.exit(1)


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
