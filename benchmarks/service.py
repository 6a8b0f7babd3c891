"""What HTTP adds to a search, and how the service holds up under many clients. All on loopback.

python -m benchmarks.service --index INDEX
"""

import http.client
import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import tyro

import relspace
from benchmarks.search_data import QUERIES
from benchmarks.timing import clocked
from relspace.data.marked_text import to_marked
from relspace.data.reading import read_instances

TARGETS = {"added_ms": 5, "errors": 0}
TIMED_QUERIES = 1_000


def connect(port: int) -> "closing[http.client.HTTPConnection]":
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60))


def ask(connection: http.client.HTTPConnection, query: str) -> tuple[int, float]:
    def exchange() -> int:
        body = json.dumps({"query": query}).encode()
        connection.request("POST", "/search", body, {"Content-Type": "application/json"})
        json.load(response := connection.getresponse())
        return response.status

    seconds, status = clocked(exchange)
    return status, 1000 * seconds


def latency(folder: Path, port: int, queries: list[str]) -> dict[str, float]:
    """The same queries, one at a time, by HTTP and then in this process."""
    with connect(port) as connection:
        by_http = [ask(connection, query)[1] for query in queries]
    index = relspace.open_index(folder)
    direct = [1000 * clocked(partial(index.search, query))[0] for query in queries]
    medians = {"http_ms": np.median(by_http), "python_ms": np.median(direct)}
    return {**medians, "added_ms": medians["http_ms"] - medians["python_ms"]}


def load(
    server: psutil.Process, port: int, queries: list[str], clients: int, seconds: int
) -> dict[str, object]:
    end = time.monotonic() + seconds

    def client(number: int) -> list[tuple[int, float]]:
        own, answers = cycle(queries[number::clients]), []
        with connect(port) as connection:
            while time.monotonic() < end:
                answers.append(ask(connection, next(own)))
        return answers

    with ThreadPoolExecutor(clients) as pool:
        running, memory = pool.map(client, range(clients)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(server.memory_info().rss / 1e6, 1))
        statuses, times = zip(*(answer for answers in running for answer in answers), strict=True)
    return {
        "statuses": Counter(statuses),
        "requests_per_second": round(len(times) / seconds),
        "median_and_p99_ms": np.percentile(times, [50, 99]).round(1).tolist(),
        "resident_mb_over_time": memory,
    }


def main(index: Path, clients: int = 32, seconds: int = 60) -> None:
    queries = [to_marked(instance) for instance in read_instances(QUERIES)]
    words = [sys.executable, "-m", "relspace", "serve", "--index", str(index), "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not (found := re.search(r":(\d+)$", line := server.stderr.readline())):
                sys.exit(line)
            port = int(found[1])
            report = latency(index, port, queries[:: len(queries) // TIMED_QUERIES])
            report |= load(psutil.Process(server.pid), port, queries, clients, seconds)
        finally:
            server.terminate()
    print(json.dumps({**report, "targets": TARGETS}))


if __name__ == "__main__":
    tyro.cli(main)
