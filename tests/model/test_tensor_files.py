import pickle

import pytest
import torch
from safetensors.torch import save_file

from relspace.model.folder.tensor_files import array_of, load_tensors


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_come_back_as_saved_and_outlive_their_file(tmp_path, dtype):
    saved = {"matrix": torch.randn(3, 5).to(dtype), "number": torch.tensor(2.5), "none": torch.arange(0)}
    save_file(saved, path := tmp_path / "tensors.safetensors", {"format": "pt"})
    load_tensors(path)["matrix"].zero_()
    loaded = load_tensors(path)
    path.unlink()
    for each in (dict(loaded), dict(loaded | {}), dict({} | loaded), pickle.loads(pickle.dumps(loaded))):
        torch.testing.assert_close(each, saved, rtol=0, atol=0)
    assert array_of(loaded, "matrix").tolist() == saved["matrix"].tolist()
