import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from relspace.apps.cli import main
from relspace.data.downloads.catalog import DATA_SETS, DataSet

CONTENTS = {"train.txt": b"one\r\ntwo\n" * 20_000, "test.txt": b"three\n"}
TRAIN, TEST = (f"/owner/repository/abc123/data/{name}" for name in CONTENTS)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.hang_up_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    listing = " ".join(f"{n} {len(body)} {hashlib.sha256(body).hexdigest()}" for n, body in CONTENTS.items())
    toy = DataSet(
        "A toy", "Toy Licence 1.0", "The toy's makers", "owner/repository", "abc123", "data", listing
    )
    monkeypatch.setitem(DATA_SETS, "toy", toy)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {TRAIN: CONTENTS["train.txt"], TEST: CONTENTS["test.txt"]}
        server.asked, server.hang_up_after = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def download(server, name, folder, *flags):
    address = f"http://127.0.0.1:{server.server_port}"
    return main(["download", name, "--out", str(folder), "--base-url", address, *flags])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_arrive_unchanged_with_licence_and_credit(server, tmp_path, capsys):
    assert download(server, "Toy", tmp_path / "new") == 0
    assert contents(tmp_path / "new") == CONTENTS
    shown = capsys.readouterr().out
    assert "Toy Licence 1.0" in shown
    assert "The toy's makers" in shown


def test_only_missing_files_are_fetched(server, tmp_path, capsys):
    (tmp_path / "train.txt").write_bytes(CONTENTS["train.txt"])
    assert download(server, "toy", tmp_path, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["fetched"], report["licence"], server.asked) == (1, "Toy Licence 1.0", [TEST])


def test_a_differing_file_is_kept_and_nothing_is_fetched(server, tmp_path, capsys):
    (tmp_path / "test.txt").write_bytes(b"THREE\n")
    assert download(server, "toy", tmp_path) == 2
    assert "test.txt differs" in capsys.readouterr().err
    assert (contents(tmp_path), server.asked) == ({"test.txt": b"THREE\n"}, [])


@pytest.mark.parametrize(
    ("served", "cause"), [(b"THREE\n", "SHA-256"), (b"three\n" * 2, "SHA-256"), (None, "Not Found")]
)
def test_a_bad_answer_is_not_kept_and_earlier_files_are(server, tmp_path, capsys, served, cause):
    del server.files[TEST]
    if served:
        server.files[TEST] = served
    assert download(server, "toy", tmp_path) == 1
    assert cause in capsys.readouterr().err
    assert list(contents(tmp_path)) == ["train.txt"]


def test_a_broken_connection_leaves_nothing(server, tmp_path, capsys):
    server.hang_up_after = 100_000
    assert download(server, "toy", tmp_path) == 1
    assert "100,000 of 180,000 bytes" in capsys.readouterr().err
    assert contents(tmp_path) == {}


def test_mistakes_are_refused_before_any_request(server, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert download(server, "tacred", tmp_path) == 2
    assert "semeval" in capsys.readouterr().err
    assert download(server, "toy", tmp_path / "file") == 2
    assert main(["download", "toy", "--out", str(tmp_path), "--base-url", "not an address"]) == 2
    assert server.asked == []


@pytest.mark.parametrize("name", DATA_SETS)
def test_every_pin_matches_the_published_bytes(server, real_data, tmp_path, name):
    for line in (real_data / "MANIFEST.tsv").read_text().splitlines()[1:]:
        path, _, _, repository, commit, source_path = line.split("\t")
        if source_path in {pinned.path for pinned in DATA_SETS[name].files}:
            body = (real_data / path).read_bytes()
            body = gzip.decompress(body) if path.endswith(".gz") else body
            server.files[f"/{repository}/{commit}/{source_path}"] = body
    assert download(server, name, tmp_path) == 0
    assert len(list(tmp_path.iterdir())) == len(DATA_SETS[name].files)
