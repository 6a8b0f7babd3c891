"""Failures that are reported as one message, without a traceback."""

LARGEST_SEED = 2**31


class UserError(ValueError):
    """A mistake in the input or the settings. The message names the cause."""

    exit_status = 2


class JobError(RuntimeError):
    """A job that had valid input but cannot go on."""

    exit_status = 1


def flag(name: str) -> str:
    """A setting's name as the user types it, for messages."""
    return "--" + name.replace("_", "-")


def check_seed(seed: int) -> None:
    if not 0 <= seed < LARGEST_SEED:
        raise UserError(f"--seed must be from 0 to {LARGEST_SEED - 1}")
