import importlib.metadata
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relspace.kernels import contrastive, contrastive_triton, products
from relspace.kernels.contrastive import (
    contrastive_loss,
    contrastive_sum,
    contrastive_sum_twin,
    positive_pairs,
)
from relspace.kernels.contrastive_triton import fused_contrastive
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
ALL = slice(None)


def formula(columns, labels, rows=ALL, temperature=0.05, normalize=True, partner_only=False):
    """The loss as it is written down, pair by pair."""
    if normalize:
        columns = torch.nn.functional.normalize(columns)
    scores = columns @ columns.T / temperature
    total = columns.sum() * 0
    for a in range(len(labels))[rows]:
        positives = [p for p, label in enumerate(labels.tolist()) if p != a and label == labels[a]]
        positive = scores[a, [p for p in positives if not partner_only or p == a ^ 1]]
        negatives = scores[a, labels != labels[a]].expand(len(positive), -1)
        total = total - torch.cat([positive[:, None], negatives], 1).log_softmax(1)[:, 0].sum()
    return total


def kernel(columns, labels, rows=ALL, temperature=0.05, **options):
    anchors = range(len(labels))[rows]
    return fused_contrastive(columns.to(DEVICE), labels.to(DEVICE), anchors, temperature, **options)


def twin(columns, labels, rows=ALL, **options):
    return contrastive_sum_twin(columns, labels, rows, **options)


either = pytest.mark.parametrize("implementation", [twin, kernel])


def batch(count, width, classes, seed=0, device="cpu"):
    """Vectors with a common direction, as an encoder's have."""
    generator = torch.Generator(device).manual_seed(seed)
    vectors = torch.randn(count, width, generator=generator, device=device).add_(0.5)
    return vectors, torch.randint(classes, (count,), generator=generator, device=device)


def check(implementation, columns, labels, tolerance=2e-4, **options):
    loss, gradient = value_and_gradients(partial(implementation, labels=labels, **options), columns)
    expected = value_and_gradients(partial(formula, labels=labels, **options), columns.double())
    assert (loss.dtype, loss.shape, gradient.dtype) == (torch.float32, (), columns.dtype)
    assert_near(loss, expected[0], 2e-5, floor=1e-4)
    assert_near(gradient, expected[1], tolerance, floor=1e-4)


@pytest.fixture(autouse=True, scope="module")
def products_as_on_a_gpu():
    """cuBLAS gives float32 from bfloat16 unrounded, and is fast only on aligned matrices."""

    def multiply_into(out, left, right, add=False):
        for matrix in (out, left, right):
            assert not any(
                each % 8 for each in (*matrix.shape, max(matrix.stride()), matrix.storage_offset())
            )
        out.addmm_(left.float(), right.float(), beta=int(add))

    with pytest.MonkeyPatch.context() as patch:
        if DEVICE == "cpu":
            patch.setattr(contrastive_triton, "multiply_into", multiply_into)
        yield


@pytest.fixture(scope="class")
def small_bands():
    """Several bands and tiles within a few dozen rows. Tall tiles keep the interpreter quick."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contrastive, "TWIN_BAND_ROWS", 7)
        patch.setattr(contrastive_triton, "BAND_ROWS", 32)
        for name in ("STATISTICS_TILE", "GRADIENT_TILE", "VECTOR_TILE"):
            patch.setattr(contrastive_triton, name, {"ROWS": 16, "COLUMNS": 32})
        yield


@pytest.mark.usefixtures("small_bands")
@either
class TestAgainstTheFormula:
    @given(data=st.data(), seed=st.integers(0, 2**20))
    def test_any_batch(self, implementation, data, seed):
        count = data.draw(st.integers(1, 80))
        columns, labels = batch(count, data.draw(st.integers(2, 40)), data.draw(st.integers(1, 12)), seed)
        if data.draw(st.booleans()):
            labels = labels.repeat_interleave(2)[:count]
        start = data.draw(st.integers(0, count - 1))
        rows = data.draw(st.sampled_from([ALL, slice(start, data.draw(st.integers(start + 1, count)))]))
        temperature, normalize = data.draw(st.sampled_from([(0.05, True), (0.01, True), (1.0, False)]))
        options = {
            "temperature": temperature,
            "normalize": normalize,
            "partner_only": data.draw(st.booleans()),
        }
        check(implementation, columns, labels, rows=rows, **options)

    @pytest.mark.parametrize("partner_only", [False, True])
    @pytest.mark.parametrize("rows", [ALL, slice(0, 41), slice(13, 88), slice(99, 101)])
    def test_blocks_of_several_bands(self, implementation, rows, partner_only):
        check(implementation, *batch(101, 37, 3), rows=rows, partner_only=partner_only)

    @pytest.mark.parametrize(
        "labels", [[7] * 35, list(range(35)), [0]], ids=["one label", "no pair", "one row"]
    )
    def test_nothing_to_contrast_gives_exact_zeros(self, implementation, labels):
        columns, _ = batch(len(labels), 5, 1)
        loss, gradient = value_and_gradients(partial(implementation, labels=torch.tensor(labels)), columns)
        assert loss == 0
        assert not gradient.any()

    def test_dot_products_in_the_hundreds(self, implementation):
        columns, labels = batch(40, 24, 4)
        check(implementation, columns * 6, labels, temperature=1.0, normalize=False)

    def test_negatives_that_point_away_at_a_low_temperature(self, implementation):
        columns, labels = batch(20, 8, 2)
        columns = (columns * 0.05 + 1) * (2 * labels[:, None] - 1)
        columns[0] *= -1
        check(implementation, columns, labels, temperature=0.01)

    def test_bfloat16_keeps_the_loss_exact(self, implementation):
        columns, labels = batch(70, 33, 5)
        check(implementation, columns.bfloat16(), labels, 0.02, temperature=0.01, rows=slice(5, 60))

    def test_autocast(self, implementation):
        def under_autocast(columns, labels):
            with torch.autocast(DEVICE, torch.bfloat16):
                return implementation(columns, labels)

        columns, labels = batch(40, 16, 5)
        check(under_autocast, columns.bfloat16().float(), labels, 0.02)

    def test_strided_inputs_and_labels_of_64_bits(self, implementation):
        columns, labels = batch(40, 40, 4)
        labels = torch.tensor([-(2**63), 0, 2**32, 2**63 - 1])[labels]
        check(implementation, columns.T[::2], labels[::2], rows=slice(3, 11))

    def test_a_zero_vector(self, implementation):
        columns, labels = batch(20, 8, 3)
        columns[4] = 0
        check(implementation, columns, labels)

    @pytest.mark.parametrize("value", [torch.nan, torch.inf])
    def test_a_broken_negative_shows_in_the_loss(self, implementation, value):
        columns, labels = batch(20, 8, 3)
        columns[4, 2], labels[4] = value, 9
        assert implementation(columns, labels).isnan()

    def test_without_gradients(self, implementation):
        columns, labels = batch(40, 8, 3)
        with torch.no_grad():
            loss = implementation(columns.requires_grad_(), labels)
            assert_near(loss, formula(columns.double(), labels), 2e-5)


def test_the_published_value():
    vectors = torch.tensor([[1, 0], [0.8, 0.6], [0.6, 0.8], [0, 1], [-0.6, 0.8]])
    labels = torch.tensor([0, 0, 0, 1, 1])
    assert contrastive_loss(vectors, labels).item() == pytest.approx(0.597416, abs=2e-6)
    assert kernel(vectors, labels, mean=True).item() == pytest.approx(0.597416, abs=2e-6)


@pytest.mark.parametrize("labels", [torch.arange(21) % 4, torch.arange(21)])
def test_the_kernels_mean_with_its_own_tiles(labels):
    columns, _ = batch(21, 530, 1)
    actual = value_and_gradients(partial(kernel, labels=labels, mean=True), columns)
    expected = value_and_gradients(partial(contrastive_loss, labels=labels), columns)
    torch.testing.assert_close(actual, expected, check_device=False)


def test_the_blocks_of_all_ranks_add_up_to_the_loss():
    columns, labels = (each.to(DEVICE) for each in batch(30, 8, 4))

    def by_blocks(columns):
        blocks = [slice(0, 11), slice(11, 11), slice(11, 30)]
        return sum(contrastive_sum(columns, labels, rows) for rows in blocks) / positive_pairs(labels)

    whole = value_and_gradients(partial(contrastive_loss, labels=labels), columns)
    torch.testing.assert_close(value_and_gradients(by_blocks, columns), whole)


def test_an_empty_batch():
    loss, gradient = value_and_gradients(partial(contrastive_loss, labels=torch.arange(0)), torch.empty(0, 4))
    assert (loss, gradient.shape) == (0, (0, 4))


@given(st.lists(st.integers(-3, 3), max_size=30))
def test_positive_pairs(labels):
    expected = sum(labels.count(label) - 1 for label in labels)
    assert positive_pairs(torch.tensor(labels, dtype=torch.int64)) == expected


@pytest.mark.parametrize(
    ("count", "rows", "temperature", "message"),
    [(5, ALL, 0.05, "N labels"), (6, slice(0, 6, 2), 0.05, "contiguous"), (6, ALL, 0, "temperature")],
)
def test_bad_arguments(count, rows, temperature, message):
    with pytest.raises(ValueError, match=message):
        contrastive_sum(torch.ones(6, 2), torch.arange(count), rows, temperature)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_accepts_the_products_meant_for_a_gpu(dtype):
    out = torch.empty(16, 8, device="meta")
    left, right = (torch.empty(32, size, dtype=dtype, device="meta") for size in (16, 8))
    products.multiply_into(out, left.T, right, add=True)
    assert (out.shape, out.dtype) == ((16, 8), torch.float32)


def launch_every_variant():
    columns, labels = batch(200, 1536, 25)
    for dtype, anchors, options in [
        (torch.bfloat16, range(200), {"mean": True}),
        (torch.float32, range(50, 100), {"normalize": False, "partner_only": True}),
    ]:
        fused_contrastive(columns.to(dtype).requires_grad_(), labels, anchors, 0.05, **options).backward()


def test_the_kernels_compile_to_wide_loads_without_spills():
    compiled = compile_launches(launch_every_variant)
    assert len(compiled) == 2 * 2 * 4
    for each in compiled:
        assert each.spilled_bytes == 0, each
        assert "ld.global.v4" in each.ptx, each


def test_the_bare_name_kernels_stays_with_hugging_face(tiny_bert):
    """Run from the project's root, where our folder of that name comes first on the path."""
    if not any(importlib.metadata.distributions(name="kernels")):
        pytest.skip("Hugging Face's kernels package is not installed")
    script = """
import sys, pathlib
import relspace.kernels.contrastive, relspace.kernels.cross_entropy
assert "triton" not in sys.modules
import kernels, transformers
assert pathlib.Path(kernels.__file__).resolve().parent != pathlib.Path("kernels").resolve()
print(type(transformers.AutoModel.from_pretrained(sys.argv[1])).__name__)
"""
    output = subprocess.check_output([sys.executable, "-c", script, tiny_bert], cwd=Path(__file__).parents[2])
    assert output.split() == [b"BertModel"]


@pytest.mark.gpu
class TestOnAGpu:
    @pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.02)])
    @pytest.mark.parametrize(
        ("count", "width", "classes", "rows", "options"),
        [
            (16384, 1536, 744, ALL, {}),
            (16384, 1536, 25, ALL, {"temperature": 0.01}),
            (9001, 1001, 3, slice(1234, 7001), {}),
            (
                8192,
                256,
                25,
                slice(4096, 5120),
                {"temperature": 1.0, "normalize": False, "partner_only": True},
            ),
            (5000, 64, 1, ALL, {}),
            (50001, 64, 744, ALL, {}),  # more than 2^31 scores
        ],
    )
    def test_equals_the_twin(self, count, width, classes, rows, options, dtype, tolerance):
        columns, labels = batch(count, width, classes, device="cuda")
        arguments = {"labels": labels, "rows": rows, **options}
        actual = value_and_gradients(partial(contrastive_sum, **arguments), columns.to(dtype))
        expected = value_and_gradients(partial(twin, **arguments), columns.to(dtype).float())
        assert_near(actual[0], expected[0], 1e-4)
        assert_near(actual[1], expected[1], tolerance)

    def test_more_than_two_billion_input_elements(self):
        if torch.cuda.mem_get_info()[0] < 48 * 2**30:
            pytest.skip("needs 48 GiB of GPU memory")
        count = 2**31 // 1536 + 999
        columns, labels = batch(count, 1536, 744, device="cuda")
        columns = columns.bfloat16()
        arguments = {"labels": labels, "rows": slice(-100, None), "temperature": 50.0, "normalize": False}
        loss, gradient = value_and_gradients(partial(twin, **arguments), columns)
        actual = value_and_gradients(partial(contrastive_sum, **arguments), columns)
        assert_near(actual[0], loss, 1e-4)
        for rows in (slice(0, 2000), slice(-2000, -100), slice(-100, None)):
            assert_near(actual[1][rows], gradient[rows].float(), 0.02)

    def test_131072_rows_fit_in_4_gib(self):
        columns, labels = batch(131072, 1536, 744, device="cuda")
        run = partial(value_and_gradients, partial(contrastive_loss, labels=labels), columns.bfloat16())
        (loss, _), peak = peak_gpu_bytes(run)
        assert loss.isfinite()
        assert peak < 4 * 2**30

    def test_never_waits_for_the_device(self):
        columns, labels = batch(5000, 64, 25, device="cuda")
        with no_host_sync():
            value_and_gradients(partial(contrastive_loss, labels=labels), columns)
            value_and_gradients(partial(contrastive_sum, labels=labels, rows=slice(10, 900)), columns)
            positive_pairs(labels)
