import pytest
import torch

from relspace.kernels.dispatch import has_kernels


def test_a_gpu_without_a_c_compiler_takes_the_twins(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CC", "cc")
    assert has_kernels.__wrapped__(torch.device("cuda"))
    monkeypatch.delenv("CC")
    with pytest.warns(UserWarning, match="gcc or clang"):
        assert not has_kernels.__wrapped__(torch.device("cuda"))
