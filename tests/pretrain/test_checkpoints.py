import torch

from relspace.model.folder.stored import load_model
from relspace.pretrain.checkpoints import save_checkpoint
from relspace.pretrain.engine import MOMENTS


def test_an_old_checkpoint_goes_without_what_a_user_put_in_it(tiny_bert, tmp_path):
    model, moments = load_model(tiny_bert), {name: {"weight": torch.zeros(1)} for name in MOMENTS}
    checkpoints = tmp_path / "checkpoints"
    save_checkpoint(tmp_path, 1, model, moments, keep=1)
    (checkpoints / "step-00000001" / "scores.txt").write_text("mine")
    for step in (2, 3):
        save_checkpoint(tmp_path, step, model, moments, keep=1)
    kept, newest = sorted(checkpoints.iterdir())
    assert ([path.name for path in kept.iterdir()], newest.name) == (["scores.txt"], "step-00000003")
