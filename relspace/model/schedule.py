"""The learning rate's course, for every training loop. Steps count from 1."""

import math


def share_of_peak(step: int, steps: int, warmup: int, decay: bool = True) -> float:
    """Up in a line through the warm-up, then down in a line to just above 0."""
    if step <= warmup:
        return step / warmup
    return (steps + 1 - step) / (steps - warmup) if decay else 1.0


def bias_corrections(step: int, betas: tuple[float, float]) -> tuple[float, float]:
    """What Adam divides its first moment and the root of its second by."""
    return 1 - betas[0] ** step, math.sqrt(1 - betas[1] ** step)
