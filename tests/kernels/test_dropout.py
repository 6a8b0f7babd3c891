import pytest
import torch

from relspace.kernels.dropout import dropout_twin
from tests.kernels.checks import DEVICE, assert_matches, noise_of, randn


def kernel(x, noise):
    from relspace.kernels.dropout_triton import SeededDropout

    return SeededDropout.apply(x, *noise)


@pytest.mark.parametrize("drop", [kernel, *([dropout_twin] if DEVICE.type == "cpu" else [])])
def test_masks_are_fair_independent_and_fixed_by_the_seed(drop):
    ones, noise = torch.ones(97, 301, device=DEVICE), noise_of(0.2)
    factors = drop(ones, noise)
    kept = factors > 0
    torch.testing.assert_close(factors, kept / 0.8)
    assert kept.float().mean().item() == pytest.approx(0.8, abs=0.01)
    reseeded = [drop(ones, noise_of(0.2, int(noise.seed) + step)) > 0 for step in (1, 2**32)]
    shifted = [kept.roll(step, 1) for step in (1, 2, 4, 8, 128)] + [kept.roll(step, 0) for step in (1, 16)]
    for other in reseeded + shifted:
        assert (kept == other).float().mean().item() == pytest.approx(0.8**2 + 0.2**2, abs=0.015)
    assert_matches(lambda x: drop(x, noise), lambda x: x * factors, randn(ones.shape))
