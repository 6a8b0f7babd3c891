import http.client
import json
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import numpy as np
import pytest

import relspace
from relspace.apps.service import guard, schemas
from relspace.retrieval import keys, layout
from relspace.retrieval.building import IndexWriter
from tests.searching import answer_of, build, refusal_of, sentences, spread_model

QUERY = "<e1>Ada</e1> married <e2>William</e2>."
RECORD = {"text": "😀 Ada married William.", "h": {"pos": [2, 5]}, "t": {"pos": [14, 21]}}
ACCENTS = "\u0301\u0316" * 80_000  # composing these would stall the service
TOKEN = "a-token-for-this-test"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("query", "options"),
    [
        (QUERY, {}),
        (RECORD, {"k": 3, "label": ["born in", "married to"]}),
        ([QUERY, "founded by"], {"hide_names": True}),
        ("born in", {"entity": "redmarsh", "k": 1000}),
        ("born in", {"tail": "redmarsh", "per": "sentence"}),
    ],
)
def test_search_gives_what_python_does(service, query, options):
    index = relspace.open_index(service.folder)
    expected = {"hits": index.search(query, **options), "votes": index.votes(query, **options)}
    assert expected["hits"] and service.call("/search", {"query": query, **options}) == (200, expected)
    assert service.call("/search-many", {"queries": [query], **options}) == (200, {"results": [expected]})


def test_judgements_names_and_groups_are_those_of_python(service):
    index = relspace.open_index(service.folder)
    hits = index.search("born in")
    for to_judge in (False, True):
        options = {"accepted": hits[:2], "rejected": hits[2:5], "to_judge": to_judge}
        _, answer = service.call("/search", {"query": "born in", **options})
        assert answer["hits"] == index.search("born in", **options) != hits
    names = index.names("red", role="tail")
    assert names and service.call("/names", {"typed": "red", "role": "tail"}) == (200, {"names": names})
    assert index.discover() and service.call("/discover") == (200, {"groups": index.discover()})


def test_the_docs_give_errors_the_shape_that_they_have(service):
    described = service.call("/openapi.json")[1]
    shapes = described["components"]["schemas"]
    assert "HTTPValidationError" not in shapes
    assert "Problem" in str(described["paths"]["/search"]["post"]["responses"]["4XX"])
    assert shapes["Problem"]["properties"]["detail"]["type"] == "string"
    assert schemas.Problem(**service.call("/search", {})[1]).detail


def test_encode_and_classify_give_what_python_does(service):
    model, given = relspace.load(service.engine.version.opened.model_folder), [QUERY, RECORD]
    for hide_names in (False, True):
        _, answer = service.call("/encode", {"sentences": given, "hide_names": hide_names})
        np.testing.assert_allclose(answer["vectors"], model.encode(given, hide_names=hide_names), atol=1e-5)
    _, answer = service.call("/classify", {"sentences": given})
    found = [(each["relation"], each["score"]) for each in answer["predictions"]]
    assert found == [(each.relation, pytest.approx(each.score)) for each in model.predict(given)]
    for path, key in (("/encode", "sentences"), ("/classify", "sentences"), ("/search-many", "queries")):
        assert list(service.call(path, {key: []})[1].values()) == [[]]


def test_classify_explains_if_the_model_can(service, explaining_service):
    body = {"sentences": ["😀<u><e1>ab</e1> married <e2>cd</e2> ."], "explain": True}
    (answer,) = explaining_service.call("/classify", body)[1]["predictions"]
    assert set(answer) == set(schemas.ExplainedRelation.model_fields)
    assert (answer["relation"], answer["types"]) == ("married", ["<i>PER</i>", "ORG"])
    assert (answer["trigger"], answer["trigger_pos"], answer["trigger_source"]) == (
        "married",
        [7, 14],
        "derived",
    )
    assert [each.call("/info")[1]["explains"] for each in (service, explaining_service)] == [False, True]
    status, answer = service.call("/classify", body)
    assert status == 422 and "recipe='rationale'" in answer["detail"]


@pytest.mark.parametrize("options", [{"k": 1}, {"k": 2}, {"k": 30}, {"label": "absent"}])
def test_the_map_places_the_query_and_each_hit(service, options):
    _, answer = service.call("/search", {"query": QUERY, "map": True, **options})
    places = np.array(answer["map"])
    assert places.shape == (len(answer["hits"]) + 1, 2) and np.abs(places).max() <= 1
    if len(places) == 3:  # three points lie in a plane, so their distances are kept
        distances = np.sqrt([2 - 2 * hit["score"] for hit in answer["hits"]])
        drawn = np.linalg.norm(places[1:] - places[0], axis=1)
        assert drawn[0] / drawn[1] == pytest.approx(distances[0] / distances[1], abs=0.02)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/search", {"query": QUERY, "k": 1001}, "k: .* 1000"),
        ("/search", {"query": QUERY, "k": 0}, "k: "),
        ("/search", {"query": QUERY, "k": 201, "map": True}, "map may hold"),
        ("/search", {"query": QUERY, "lable": "x"}, "lable"),
        ("/search", {"query": ["a"] * 257}, "at most 256"),
        ("/search", {"query": "<e1>a</e1>"}, "lacks <e2>"),
        ("/search", {"query": {**RECORD, "t": {"pos": [14, 99]}}}, "outside"),
        ("/search", {"query": {**RECORD, "text": "\ud83d Ada married William."}}, "surrogate"),
        ("/search", {"query": "a" * 10_001}, "10,000 characters"),
        ("/search", {"query": "a", "entity": ["a" * 10_001]}, "entity: .*10000 characters"),
        ("/search", {"query": {**RECORD, "id": ACCENTS}}, "10,000 characters"),
        ("/encode", {"sentences": [QUERY + ACCENTS]}, "10,000 characters"),
        ("/classify", {"sentences": [{"token": ["word"] * 2_001}]}, "10,000 characters"),
        ("/search", b"{", "JSON"),
        ("/search", {"query": "a", "accepted": [QUERY], "rejected": [QUERY]}, "also among the accepted"),
        ("/search", {"query": "a", "rejected": [QUERY] * 501}, "rejected: .*at most 500"),
        ("/search", {"query": "a", "accepted": [QUERY + ACCENTS]}, "10,000 characters"),
        ("/search-many", {"queries": [["a"] * 200] * 2}, "256 sentences"),
        ("/search-many", {"queries": ["a"] * 11, "k": 1000}, "10,000 hits"),
        ("/encode", {"sentences": [QUERY] * 257}, "at most 256"),
        ("/encode", {"sentences": [QUERY + "\ud83d"]}, "surrogate"),
        ("/classify", {"sentences": [{"text": 3}]}, "text"),
    ],
)
def test_a_bad_request_is_told_why(service, path, body, cause):
    status, answer = service.call(path, body)
    assert status == 422 and re.search(cause, answer["detail"]), answer


def test_a_large_slow_or_untyped_body_is_refused(service, monkeypatch):
    def status(headers, body=b""):
        with closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=120)) as connection:
            connection.request("POST", "/search", None, {"Content-Type": "application/json", **headers})
            connection.send(body)
            return connection.getresponse().status

    size = schemas.MOST_BODY_BYTES + 1
    assert status({"Content-Length": str(size)}) == 413
    assert status({"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n" % (size, b" " * size)) == 413
    assert status({"Content-Type": "text/plain"}) == 415
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.05)
    assert status({"Content-Length": "5"}) == 408


def test_overload_is_refused_and_the_rest_are_batched(start_service, monkeypatch):
    service, release, sizes = start_service(), threading.Event(), []
    search = service.engine.search
    service.engine.search = lambda wanted: release.wait(120) and (sizes.append(len(wanted)) or search(wanted))
    monkeypatch.setattr(guard, "MOST_REQUESTS", 6)
    with ThreadPoolExecutor(9) as pool:
        calls = {pool.submit(service.call, "/search", {"query": QUERY, "k": k}): k for k in range(1, 10)}
        finished = as_completed(calls)
        assert [next(finished).result()[0] for _ in range(3)] == [503] * 3
        assert service.call("/health")[0] == 200
        release.set()
        assert [len(call.result()[1]["hits"]) == calls[call] for call in finished] == [True] * 6
    assert sum(sizes) == 6 and len(sizes) <= 2


def test_a_token_guards_all_that_holds_data(start_service):
    service = start_service(TOKEN)
    for path, body in (("/search", {"query": QUERY}), ("/encode", {"sentences": []}), ("/info", None)):
        assert service.call(path, body)[0] == service.call(path, body, Authorization="Bearer é")[0] == 401
        assert service.call(path, body, Authorization=f"Bearer {TOKEN}")[0] == 200
    assert service.call("/health") == (200, {"status": "ok"})
    assert "security" in service.call("/openapi.json")[1]["paths"]["/search"]["post"]


def test_without_a_token_only_this_machines_names_are_answered(service):
    hosts = {"localhost:80": 200, "[::1]:80": 200, "[::1]": 200, "127.0.0.1.example": 403, "example": 403}
    assert {host: service.call("/info", Host=host)[0] for host in hosts} == hosts
    origins = {service.url: 200, "http://localhost:3000": 200, "https://site.example": 403, "null": 403}
    assert {each: service.call("/search", {"query": QUERY}, Origin=each)[0] for each in origins} == origins


def test_filter_values_are_not_kept(service):
    kept = keys._row_key.cache_info().misses
    assert service.call("/search", {"query": QUERY, "label": "a" * 10_000})[0] == 200
    assert keys._row_key.cache_info().misses == kept


def test_updates_are_picked_up_while_requests_go_on(start_service, tiny_bert, tmp_path):
    service, stop = start_service(), threading.Event()

    def keep_asking():
        return {service.call("/search", {"query": QUERY})[0] for _ in range(20_000) if not stop.wait(0.01)}

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            with layout.sole_writer(service.folder):
                IndexWriter(service.folder).add(sentences(8))
            wait_until(lambda: service.call("/health")[1]["rows"] == 330)
            build(service.folder, spread_model(tiny_bert, tmp_path / "headless"), sentences(5))
            wait_until(lambda: service.call("/health")[1]["rows"] == 5)
        finally:
            stop.set()
    assert [client.result() for client in clients] == [{200}] * 2
    assert "no head" in service.call("/classify", {"sentences": [QUERY]})[1]["detail"]


def test_damage_is_reported_and_never_answered_from(start_service):
    service = start_service()
    (service.folder / layout.INDEX.manifest).write_text("{")
    wait_until(lambda: service.call("/health")[1]["status"] == "stale")
    assert service.call("/search", {"query": QUERY})[0] == 200
    next(service.folder.glob("rows-*/records.jsonl")).write_text("")
    status, answer = service.call("/search", {"query": QUERY})
    assert status == 500 and "records.jsonl" in answer["detail"]


def test_the_command_refuses_before_it_listens(service, capsys, monkeypatch):
    monkeypatch.delenv("RELSPACE_TOKEN", raising=False)
    serve = ("serve", "--index", service.folder)
    assert "--token" in refusal_of(capsys, *serve, "--host", "0.0.0.0")
    assert "16 or more" in refusal_of(capsys, *serve, "--token", "short")
    assert "already in use" in refusal_of(capsys, *serve, "--port", service.port)


def test_the_command_serves_what_search_prints(sample_index, capsys):
    words = [sys.executable, "-m", "relspace", "serve", "--index", sample_index, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1]
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                connection.request(
                    "POST", "/search", json.dumps({"query": QUERY}), {"Content-Type": "application/json"}
                )
                hits = json.load(connection.getresponse())["hits"]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.stderr.read() == ""
    assert hits == answer_of(capsys, "search", "--index", sample_index, QUERY)
