import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from relspace.kernels.adamw import AdamWState, AdamWStep, adamw_step_twin
from tests.kernels.checks import DEVICE, DTYPES, randn


def kernel(*arguments):
    from relspace.kernels.adamw_triton import fused_adamw_step

    fused_adamw_step(*arguments)


@pytest.mark.parametrize("take_step", [kernel, adamw_step_twin])
@settings(max_examples=6)
@given(st.integers(1, 3000), st.sampled_from(DTYPES))
def test_three_steps_equal_those_of_torch(take_step, count, dtype):
    start, *gradients = randn(*[(count,)] * 4, dtype=dtype)
    state, weights = AdamWState(start.float().clone(), *torch.zeros(2, count, device=DEVICE)), start.clone()
    exact = start.double().requires_grad_()
    adam = torch.optim.AdamW([exact], 0.1, (0.8, 0.9), 1e-3, weight_decay=0.2)
    for number, gradient in enumerate(gradients, 1):
        exact.grad = gradient.double() / number
        adam.step()
        clip = torch.tensor(float(number), device=DEVICE)
        take_step(state, weights, gradient, clip, AdamWStep(number, 0.1, (0.8, 0.9), 1e-3, 0.2))
    expected = [exact.detach(), adam.state[exact]["exp_avg"], adam.state[exact]["exp_avg_sq"]]
    torch.testing.assert_close(list(state), [each.float() for each in expected])
    assert torch.equal(weights, state.master.to(dtype))
