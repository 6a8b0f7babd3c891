import ipaddress
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from relspace.errors import UserError
from relspace.retrieval.layout import check_index

TOKEN_VARIABLE = "RELSPACE_TOKEN"
SHORTEST_TOKEN = 16
MOST_CONNECTIONS = 1_000
# oneDNN and torch each keep code for 1,024 shapes, and batches of every size fill that with 400 MB.
SHAPE_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256", "LRU_CACHE_CAPACITY": "256"}


@dataclass
class ServeFlags:
    """Serve an index as an HTTP API and a web page. Changes to the index are picked up as they appear."""

    index: Path
    """The index folder."""
    port: int = 8000
    """0 takes any free port."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs a token."""
    token: str | None = None
    """What clients must send as a bearer token. The variable RELSPACE_TOKEN keeps it out of process lists."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default, the GPU if there is one."""


def bound_socket(host: str, port: int, token: str | None) -> socket.socket:
    """Bound before the slow start-up, so that a port in use shows at once."""
    if not 0 <= port <= 65535:
        raise UserError(f"--port must be from 0 to 65535, not {port}")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise UserError(f"--host takes an IP address, such as 127.0.0.1 or 0.0.0.0, not {host!r}") from None
    if token is None and not address.is_loopback:
        raise UserError(f"other machines could read the index at {host}; set {TOKEN_VARIABLE} or --token")
    if token is not None and not (len(token) >= SHORTEST_TOKEN and all("!" <= sign <= "~" for sign in token)):
        raise UserError(
            f"a token needs {SHORTEST_TOKEN} or more ASCII characters; try `openssl rand -hex 16`"
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise UserError(f"cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(arguments: ServeFlags) -> None:
    check_index(arguments.index)
    token = arguments.token or os.environ.get(TOKEN_VARIABLE) or None
    with bound_socket(arguments.host, arguments.port, token) as listener:
        os.environ.update({**SHAPE_CACHES, **os.environ})
        import uvicorn

        from relspace.apps.service.app import create_app
        from relspace.apps.service.engine import SearchEngine

        engine = SearchEngine(arguments.index, arguments.device)
        settings = uvicorn.Config(
            create_app(engine, token),
            log_level="warning",
            access_log=False,
            ws="none",
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=10,
        )
        host, port = listener.getsockname()[:2]
        place = f"[{host}]" if ":" in host else host
        print(
            f"serving {len(engine.version.opened):,} rows at http://{place}:{port}",
            file=sys.stderr,
            flush=True,
        )
        uvicorn.Server(settings).run([listener])
