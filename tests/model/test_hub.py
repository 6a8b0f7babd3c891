"""Models by hub name, from a stand-in for the hub on this machine."""

import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

import relspace
from relspace.model.folder.source import base_encoder
from relspace.model.folder.stored import load_model, load_vocabulary, save_model
from relspace.model.inputs.styling import restyle
from tests.searching import train_classifier

OLD, NEW = "1" * 40, "2" * 40
SENTENCE = "<e1>bill</e1> founded <e2>microsoft</e2>"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The folder ROOT/NAME/COMMIT is served as org/NAME. The branch `main` is the last commit."""
    root = tmp_path / "hub"

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            _, _, name, _, revision, file = self.path.split("/")
            commits = sorted(path.name for path in (root / name).glob("*"))
            commit = commits[-1] if commits and revision == "main" else revision
            path, headers = root / name / commit / file, {"X-Repo-Commit": commit}
            if name == "gated":
                status, headers = 403, {"X-Error-Code": "GatedRepo"}
            elif commit not in commits:
                status, headers = 404, {"X-Error-Code": "RevisionNotFound" if commits else "RepoNotFound"}
            else:
                status = 200 if path.exists() else 404
                headers |= {} if path.exists() else {"X-Error-Code": "EntryNotFound"}
            content = path.read_bytes() if status == 200 else b""
            self.send_response(status)
            headers |= {"Content-Length": len(content), "ETag": hashlib.sha256(content).hexdigest()}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_TELEMETRY": True}
        for name, value in (settings | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
            monkeypatch.setattr(constants, name, value)
        yield root
        server.shutdown()


def test_a_model_keeps_its_head_and_marking_and_can_be_pinned(hub, tiny_bert, tmp_path):
    shutil.copytree(local := train_classifier(tiny_bert, tmp_path), hub / "ours" / OLD)
    save_model(restyle(load_model(tiny_bert), "punct", []), hub / "ours" / NEW)
    assert relspace.load(f"org/ours@{OLD}").predict([SENTENCE]) == relspace.load(local).predict([SENTENCE])
    newest = load_model("org/ours")
    assert (newest.vocabulary.marking.style.name, newest.history[-1]["revision"]) == ("punct", NEW)


def test_a_base_s_revision_is_recorded_and_its_weights_come_only_when_needed(hub, tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, hub / "base" / OLD)
    load_vocabulary("org/base")
    assert not list(tmp_path.glob("cache/**/model.safetensors"))
    save_model(load_model("org/base"), tmp_path / "model")
    assert base_encoder(tmp_path / "model") == f"org/base@{OLD}"


def test_a_cached_model_loads_offline(hub, tiny_bert, monkeypatch):
    save_model(replace(load_model(tiny_bert), history=[{"stage": "mine"}]), hub / "ours" / OLD)
    online = load_model("org/ours")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_model("org/ours").history == online.history


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("org/gated", "gated model"),
        ("org/absent", "unknown model"),
        ("org/ours@v9", "no revision 'v9'"),
        ("org/ours", "no relspace.json"),
    ],
)
def test_what_the_hub_withholds_is_named(hub, tiny_bert, name, message):
    save_model(load_model(tiny_bert), hub / "ours" / OLD)
    (hub / "ours" / OLD / "relspace.json").unlink()
    with pytest.raises(relspace.UserError, match=message):
        relspace.load(name)
