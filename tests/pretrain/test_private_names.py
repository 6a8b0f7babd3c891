"""The private names of DeepSpeed and torch in use. Setting one that was renamed would raise nothing."""

import inspect
import os
import pkgutil
import re
from pathlib import Path

import pytest
import torch

import relspace

ZERO = "deepspeed.runtime.zero"
OF_DEEPSPEED = {
    f"{ZERO}.stage_1_and_2:DeepSpeedZeroOptimizer": [
        "_global_grad_norm",
        "_lazy_init_hp_params_optimizer_state",
        "all_grad_tensors",
        "averaged_gradients",
        "bit16_groups_flat",
        "buffered_reduce_fallback",
        "micro_step_id",
        "optimizer",
        "parallel_partitioned_bit16_groups",
        "single_partition_of_fp32_groups",
        "step",
    ],
    f"{ZERO}.stage3:DeepSpeedZeroOptimizer_Stage3": ["fp32_partitioned_groups_flat"],
}


def used_in_the_source(pattern):
    walk = os.walk(Path(relspace.__file__).parent, followlinks=True)
    files = [Path(folder, name) for folder, _, names in walk for name in names if name.endswith(".py")]
    return {name for file in files for name in re.findall(pattern, file.read_text())}


@pytest.mark.parametrize("owner", OF_DEEPSPEED)
def test_zero_still_has_what_the_step_reads_and_replaces(owner):
    source = inspect.getsource(pkgutil.resolve_name(owner))
    assert [name for name in OF_DEEPSPEED[owner] if not re.search(rf"(self\.|def ){name}\b", source)] == []


def test_every_name_of_zero_is_listed_here():
    assert used_in_the_source(r"(?<![\w.])zero\.(\w+)") == {
        name for names in OF_DEEPSPEED.values() for name in names
    }


def test_the_shared_memory_operator_is_still_switched_off_by_this_name():
    import deepspeed

    assert "deepspeed_shm_comm" in deepspeed.ops.__compatible_ops__
    assert "__compatible_ops__" in inspect.getsource(
        pkgutil.resolve_name("deepspeed.comm.torch:build_shm_op")
    )


def test_every_private_name_of_torch_resolves():
    names = used_in_the_source(r"(?<![\w.])torch\.((?:\w+\.)*_[a-zA-Z]\w*(?:\.\w+)*)")
    assert {"cpu._is_avx512_bf16_supported", "ops.mkldnn._linear_pointwise"} <= names
    for name in names:
        if torch.backends.mkldnn.is_available() or "mkldnn" not in name:
            pkgutil.resolve_name(f"torch:{name}")
    assert torch.zeros(1).add_(1)._version == 1
