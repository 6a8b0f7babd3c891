import json
import shutil
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from relspace.apps.commands.serve import bound_socket
from relspace.apps.service.app import create_app
from relspace.apps.service.engine import SearchEngine
from relspace.data.marked_text import parse_marked
from relspace.data.reading import read_instances
from relspace.finetune.recipes import Recipe
from relspace.finetune.supervised import Job, fit
from relspace.model.folder.stored import load_model, save_model
from tests.finetune.sentences import cued
from tests.searching import EXAMPLES, build, missing, train_classifier

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def sample_index(tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    markup = parse_marked(
        "<img src=x onerror='window.broken=1'> <e1><b>Eve</b></e1> &amp; <e2></script>Mal</e2>"
    )
    markup.labels, markup.id = ("<i>label</i>",), "<u>id</u>"
    wide = parse_marked("👩‍🔬😀 北京的𠮷 <e1>Ada</e1>\r\nmarried 🎉<e2>威廉</e2>。")
    rows = [*read_instances(EXAMPLES / "train.jsonl"), markup, wide]
    build(folder / "index", train_classifier(tiny_bert, folder), rows)
    return folder / "index"


@pytest.fixture(scope="session")
def explaining_service(tiny_bert, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("explaining"), list(read_instances(EXAMPLES / "dev.jsonl"))
    for row in (taught := cued(48, types=("<i>PER</i>", "ORG"))):
        row.text = "😀<u>" + row.text
        for entity in (row.head, row.tail):
            entity.start, entity.end = entity.start + 4, entity.end + 4
    recipe = Recipe(recipe="rationale", epochs=20, lr=5e-3)
    save_model(fit(Job(load_model(tiny_bert), recipe), taught, 0), folder / "model")
    build(folder / "index", folder / "model", rows)
    with ExitStack() as stack:
        yield Service(folder / "index", None, stack)


class Service:
    """The app, on a loopback port and a thread of its own."""

    def __init__(self, folder, token, stack):
        self.folder, self.engine = folder, SearchEngine(folder)
        listener = stack.enter_context(bound_socket("127.0.0.1", 0, token))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        settings = uvicorn.Config(create_app(self.engine, token), log_config=None, ws="none")
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

    def call(self, path, body=None, **headers):
        """The status and the JSON answer."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json", **headers}
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, json.load(response)


@pytest.fixture(scope="session")
def service(sample_index):
    with ExitStack() as stack:
        yield Service(sample_index, None, stack)


@pytest.fixture
def start_service(sample_index, tmp_path):
    """Serves a copy of the index, which the test may change."""
    with ExitStack() as stack:
        yield lambda token=None: Service(shutil.copytree(sample_index, tmp_path / "index"), token, stack)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-sync"])


def watched_page(browser, **device):
    """Fails the test on a script error, or on a request to another host."""
    page, problems = browser.new_page(**device), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(r.url))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def page(browser):
    yield from watched_page(browser)


@pytest.fixture
def phone(browser):
    yield from watched_page(browser, viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True)
