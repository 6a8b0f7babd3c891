from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from relspace.kernels import cross_entropy, cross_entropy_triton, products
from relspace.kernels.cross_entropy import (
    linear_cross_entropy,
    linear_cross_entropy_kernel,
    linear_cross_entropy_twin,
)
from tests.kernels.compile_check import compile_launches
from tests.kernels.loss_checks import (
    DEVICE,
    INFINITIES_ARE_MEANT,
    assert_near,
    no_host_sync,
    peak_gpu_bytes,
    value_and_gradients,
)

pytestmark = INFINITIES_ARE_MEANT


def formula(hidden, weight, bias, targets):
    return functional.cross_entropy(hidden @ weight.T + bias, targets, reduction="sum")


def kernel(hidden, weight, bias, targets):
    return linear_cross_entropy_kernel(*(each.to(DEVICE) for each in (hidden, weight, bias, targets)))


either = pytest.mark.parametrize(
    "implementation", [linear_cross_entropy_twin, kernel], ids=["twin", "kernel"]
)


def layer(rows, width, classes, seed=0, dtype=torch.float32, device="cpu"):
    generator = torch.Generator(device).manual_seed(seed)
    normal = partial(torch.randn, generator=generator, device=device, dtype=dtype)
    targets = torch.randint(classes, (rows,), generator=generator, device=device)
    return normal(rows, width), normal(classes, width) / width**0.5, normal(classes), targets


def check(implementation, *tensors, tolerance=2e-5):
    *inputs, targets = tensors
    actual = value_and_gradients(partial(implementation, targets=targets), *inputs)
    expected = value_and_gradients(partial(formula, targets=targets), *(each.double() for each in inputs))
    assert [each.dtype for each in actual] == [torch.float32, *(each.dtype for each in inputs)]
    assert all(each.is_contiguous() for each in actual)
    for found, wanted in zip(actual, expected, strict=True):
        assert_near(found, wanted, tolerance)


@pytest.fixture(scope="class")
def small_bands():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in [("TWIN_BAND_BYTES", 0), ("KERNEL_BAND_BYTES", 0), ("FEWEST_BAND_ROWS", 16)]:
            patch.setattr(cross_entropy, name, value)
        patch.setattr(cross_entropy, "TWIN_SOFTMAX_ROWS", 5)
        patch.setattr(cross_entropy_triton, "BLOCK", 128)
        yield


@pytest.mark.usefixtures("small_bands")
@either
class TestAgainstTheFormula:
    @given(st.integers(0, 36), st.integers(1, 20), st.integers(1, 300), st.integers(0, 2**20))
    def test_any_shape(self, implementation, rows, width, classes, seed):
        check(implementation, *layer(rows, width, classes, seed))

    def test_no_rows_give_exact_zeros(self, implementation):
        *inputs, targets = layer(0, 8, 30)
        results = value_and_gradients(partial(implementation, targets=targets), *inputs)
        assert not any(each.any() for each in results)

    def test_ignored_targets(self, implementation):
        *inputs, targets = layer(20, 8, 30)
        targets[::3] = -100
        check(implementation, *inputs, targets)

    def test_logits_in_the_hundreds(self, implementation):
        hidden, weight, bias, targets = layer(20, 8, 200)
        check(implementation, hidden * 100, weight, bias - 500, targets, tolerance=2e-4)

    def test_strided_inputs(self, implementation):
        check(implementation, *(each[::2] for each in layer(40, 8, 60)[:3]), torch.arange(40)[::2] // 2)

    def test_bfloat16(self, implementation):
        check(implementation, *layer(35, 16, 150, dtype=torch.bfloat16), tolerance=0.03)

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    def test_autocast(self, implementation, dtype):
        def under_autocast(*inputs, targets):
            with torch.autocast(DEVICE, torch.bfloat16):
                return implementation(*inputs, targets)

        hidden, *rest = layer(35, 16, 150)
        check(under_autocast, hidden.to(dtype), *rest, tolerance=0.03)

    def test_without_gradients(self, implementation):
        hidden, *rest = layer(20, 8, 30)
        with torch.no_grad():
            assert_near(implementation(hidden.requires_grad_(), *rest), formula(hidden, *rest), 1e-5)

    def test_a_broken_input_shows_in_the_loss(self, implementation):
        hidden, weight, bias, targets = layer(3, 8, 30)
        bias[targets[0] - 1] = torch.nan
        assert implementation(hidden, weight, bias, targets).isnan()


@either
@pytest.mark.parametrize("classes", [30522, 50265, 250002])
def test_real_vocabularies(implementation, classes):
    *inputs, _ = layer(2, 8, classes)
    check(implementation, *inputs, torch.tensor([0, classes - 1]))


@pytest.mark.parametrize("target", [-1, 30, 64])
def test_a_target_outside_the_vocabulary_never_gives_a_number(target):
    *inputs, _ = layer(1, 8, 30)
    assert not kernel(*inputs, torch.tensor([target])).isfinite()
    with pytest.raises(RuntimeError, match="out of bounds"):
        linear_cross_entropy_twin(*inputs, torch.tensor([target]))


def test_mismatched_shapes_are_refused():
    *inputs, targets = layer(4, 8, 30)
    with pytest.raises(ValueError, match="expected shapes"):
        linear_cross_entropy(*inputs, targets[:3])


def test_a_cpu_without_onednn(monkeypatch):
    monkeypatch.setattr(products, "PREFER_ONEDNN", False)
    check(linear_cross_entropy, *layer(20, 8, 30))


def launch_every_variant():
    for dtype in (torch.bfloat16, torch.float32):
        linear_cross_entropy_kernel(*layer(2, 8, 30522, dtype=dtype))


def test_the_kernel_compiles_to_wide_loads_without_spills():
    compiled = compile_launches(launch_every_variant)
    assert len(compiled) == 2 * 2
    for each in compiled:
        assert each.spilled_bytes == 0, each
        assert "ld.global.v4" in each.ptx, each
        assert "st.global.v4" in each.ptx, each


@pytest.mark.gpu
class TestOnAGpu:
    @pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
    @pytest.mark.parametrize(("rows", "classes"), [(5001, 30522), (777, 50265), (2500, 250002)])
    def test_real_sizes(self, rows, classes, dtype, tolerance):
        check(
            linear_cross_entropy, *layer(rows, 768, classes, dtype=dtype, device="cuda"), tolerance=tolerance
        )

    def test_300000_rows_in_bounded_memory(self):
        *inputs, targets = layer(300_000, 768, 30522, dtype=torch.bfloat16, device="cuda")
        actual, peak = peak_gpu_bytes(
            lambda: value_and_gradients(partial(linear_cross_entropy, targets=targets), *inputs)
        )
        assert peak < 3 * 2**30
        twin = partial(linear_cross_entropy_twin, targets=targets)
        for found, wanted in zip(
            actual, value_and_gradients(twin, *(x.float() for x in inputs)), strict=True
        ):
            assert_near(found, wanted, 0.03)

    def test_never_waits_for_the_device(self):
        *inputs, targets = layer(500, 64, 30522, dtype=torch.bfloat16, device="cuda")
        with no_host_sync():
            value_and_gradients(partial(linear_cross_entropy, targets=targets), *inputs)


def test_offsets_past_two_billion_elements():
    """The rows lie far apart in memory that is otherwise never touched."""
    rows = torch.empty_strided((3, 64), (2**30 + 64, 1), dtype=torch.bfloat16, device=DEVICE)
    rows.copy_(layer(3, 64, 1)[0])
    targets, losses = torch.tensor([1, 2, 3], device=DEVICE), torch.empty(3, device=DEVICE)
    expected = functional.cross_entropy(rows.float(), targets, reduction="none")
    cross_entropy_triton.replace_logits_by_gradient(rows, targets, losses, -100)
    torch.testing.assert_close(losses, expected)
