import subprocess
import sys

import numpy as np
import pytest
import torch

import relspace
from relspace.data.json_lines import write_instances
from relspace.model.folder.stored import load_model
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import unit
from relspace.retrieval import encoding
from relspace.retrieval.encoding import Placement
from tests.searching import all_pairs, matching_model


def test_a_mirrored_model_encodes_each_unordered_pair_once(encoder, tmp_path, monkeypatch):
    folder, rows = matching_model(encoder, tmp_path), all_pairs(5)
    each_by_itself, counts, encode = unit(relspace.load(folder).encode(rows)), [], RelationModel.encode
    monkeypatch.setattr(RelationModel, "encode", lambda self, x: counts.append(len(x)) or encode(self, x))
    work = encoding.Encoding(load_model(folder), "cpu")
    np.testing.assert_allclose(work.encode(rows), each_by_itself, atol=1e-3)
    assert counts == [len(rows) // 2] and len(work.encode([])) == 0


def test_ray_workers_keep_the_rows_in_order(encoder, rows, tmp_path):
    pytest.importorskip("ray")
    write_instances(tmp_path / "rows.jsonl", rows + rows[:1500])
    words = ["index", "--model", encoder, "--data", tmp_path / "rows.jsonl", "--out", tmp_path / "index"]
    subprocess.run([sys.executable, "-m", "relspace", *words, "--workers", "2"], check=True, timeout=600)
    index = relspace.open_index(tmp_path / "index")
    assert len(index) == 5500
    assert [hits[0]["text"] for hits in index.search_many(rows[::40], 1)] == [row.text for row in rows[::40]]


@pytest.mark.parametrize(("device", "batches", "on_ray"), [(None, 40, 8), (None, 32, 0), ("cuda:1", 40, 0)])
def test_several_gpus_get_ray_workers_once_the_input_proves_large(monkeypatch, device, batches, on_ray):
    pytest.importorskip("ray")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(encoding.Encoding, "__init__", lambda *_: None)
    monkeypatch.setattr(encoding.Encoding, "encode", lambda *_: "here")
    monkeypatch.setattr(encoding, "_encode_on_ray", lambda _, rest, __: ("ray" for _ in rest))
    places = list(encoding.encode_batches(None, [[]] * batches, Placement(device)))
    assert places == ["here"] * (batches - on_ray) + ["ray"] * on_ray
    assert encoding._local_gpus(Placement(device)) == (["6"] if device else ["4", "6"])
