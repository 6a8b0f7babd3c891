"""Failures that are reported as one message, in the words of whoever called: a command or Python."""

import math
import os

LARGEST_SEED = 2**31
# In the environment, so that a command's ranks and workers word their messages as it does.
IN_COMMAND = "RELSPACE_IN_COMMAND"


class UserError(ValueError):
    """A mistake in the input or the settings. The message names the cause."""

    exit_status = 2


class JobError(RuntimeError):
    """A job that had valid input but cannot go on."""

    exit_status = 1


def wording(command: str, python: str) -> str:
    return command if IN_COMMAND in os.environ else python


def flag(name: str, value: object = None) -> str:
    """A setting as the caller types it: `--batch-size 8` in a command, `batch_size=8` in Python."""
    typed = "--" + name.replace("_", "-")
    if value is None:
        return wording(typed, name)
    return wording(typed if value is True else f"{typed} {value}", f"{name}={value!r}")


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag(name)} must be above 0, not {value}")


def check_seed(seed: int) -> None:
    if not 0 <= seed < LARGEST_SEED:
        raise UserError(f"{flag('seed')} must be from 0 to {LARGEST_SEED - 1}")
