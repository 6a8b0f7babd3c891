"""The routes."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from relspace.apps.service import schemas
from relspace.apps.service.batching import Batcher
from relspace.apps.service.engine import SearchEngine
from relspace.apps.service.extraction import extraction_routes
from relspace.apps.service.guard import Guard
from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.model.relation_model import as_instances
from relspace.retrieval.queries import Query
from relspace.retrieval.rows import DamagedFile

PAGE = Path(__file__).parent / "page"
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"}
PUBLIC = ("/page/", "/docs", "/openapi.json", "/health")
ERRORS = {"4XX": "The request is refused.", "5XX": "The index is damaged, or the service is full."}
SECONDS_BETWEEN_CHECKS, SECONDS_AFTER_FAILURE = 0.5, 5.0


def reply(value: object, status: int = 200) -> Response:
    return Response(
        orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), status, media_type="application/json"
    )


async def refuse(_: Request, error: Exception) -> Response:
    """Says what is wrong without repeating the input, which may be large."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        # Of the complaints about a field with several forms, that about its length is the telling one.
        worst = max(error.errors(), key=lambda each: each["type"].endswith("too_long"))
        field = next((part for part in worst["loc"][1:] if isinstance(part, str)), "body")
        detail = f"{field[:50]}: {worst['msg']}"
    status = 500 if isinstance(error, DamagedFile) else 422
    return reply({"detail": detail.encode(errors="replace").decode()}, status)


def parse_queries(examples: list[Any], settings: schemas.SearchSettings) -> list[Query]:
    sentences = [one for each in examples for one in (each if isinstance(each, list) else [each])]
    if len(sentences) > schemas.MOST_SENTENCES:
        raise UserError(f"a request may hold {schemas.MOST_SENTENCES} sentences; send it in parts")
    if len(examples) * settings.k > schemas.MOST_HITS:
        raise UserError(f"a request may ask for {schemas.MOST_HITS:,} hits in all; send it in parts")
    options = {name: value for name, value in settings if name not in ("query", "queries", "map")}
    check_sizes([*sentences, *options.get("accepted", ()), *options.get("rejected", ())])
    return list(Query.several(examples, **options))


def check_sizes(sentences: list[Any]) -> None:
    """Before parsing, because composing a run of accents takes time with the square of its length."""
    parts = list(sentences)
    while parts:
        part = parts.pop()
        if isinstance(part, dict):
            parts += part.values()
            continue
        if isinstance(part, list):  # words, which will be joined
            parts += [each for each in part if not isinstance(each, str)]
            part = " ".join(each for each in part if isinstance(each, str))
        if isinstance(part, str) and len(part) > schemas.MOST_CHARACTERS:
            raise UserError(f"a sentence may have {schemas.MOST_CHARACTERS:,} characters; shorten it")


def parse_sentences(sentences: list[Any]) -> list[Instance]:
    check_sizes(sentences)
    return as_instances(sentences)


async def follow_updates(app: FastAPI, engine: SearchEngine) -> None:
    while True:
        await asyncio.sleep(SECONDS_AFTER_FAILURE if app.state.stale else SECONDS_BETWEEN_CHECKS)
        try:
            if await asyncio.to_thread(engine.refresh):
                print(f"now serving {len(engine.version.opened):,} rows", file=sys.stderr)
            app.state.stale = False
        except Exception as error:  # whatever is wrong with the new version, the old one still answers
            if not app.state.stale:
                print(f"still serving the earlier index: {error}", file=sys.stderr)
            app.state.stale = True


def create_app(engine: SearchEngine, token: str | None = None) -> FastAPI:
    batcher = Batcher()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(follow_updates(app, engine))
        yield
        following.cancel()
        batcher.close()

    app = FastAPIOffline(
        title="relspace",
        summary="Search sentences by the relation between two entities.",
        version=version("relspace"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs-assets",
        swagger_ui_parameters={"validatorUrl": None},
        # Guard checks the token. This only tells the OpenAPI docs of it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
        responses={
            status: {"model": schemas.Problem, "description": meaning} for status, meaning in ERRORS.items()
        },
        exception_handlers={UserError: refuse, RequestValidationError: refuse},
    )
    app.state.stale = False
    app.add_middleware(Guard, token=token, public=PUBLIC)
    app.include_router(extraction_routes(engine, batcher))

    @app.post("/search", response_model=schemas.SearchAnswer)
    async def search(request: schemas.SearchRequest) -> Response:
        """The nearest rows, best first, and the votes of their labels."""
        if request.map and request.k > schemas.MOST_MAPPED:
            raise UserError(f"a map may hold {schemas.MOST_MAPPED} hits; lower k")
        (query,) = parse_queries([request.query], request)
        return reply(*await batcher.submit(engine.search, [(query, request.map)]))

    @app.post("/search-many", response_model=schemas.SearchManyAnswer)
    async def search_many(request: schemas.SearchManyRequest) -> Response:
        """What /search gives, for each of several queries."""
        queries = [(query, False) for query in parse_queries(request.queries, request)]
        return reply({"results": await batcher.submit(engine.search, queries)})

    @app.post("/encode", response_model=schemas.EncodeAnswer)
    async def encode(request: schemas.EncodeRequest) -> Response:
        """A relation vector for each sentence."""
        work = engine.encode_without_names if request.hide_names else engine.encode
        return reply({"vectors": await batcher.submit(work, parse_sentences(request.sentences))})

    @app.post("/classify", response_model=schemas.ClassifyAnswer)
    async def classify(request: schemas.ClassifyRequest) -> Response:
        """Each sentence's relation and its probability, if the index's model has a head."""
        work = engine.explain if request.explain else engine.classify
        return reply({"predictions": await batcher.submit(work, parse_sentences(request.sentences))})

    @app.post("/names", response_model=schemas.NamesAnswer)
    async def names(request: schemas.NamesRequest) -> Response:
        """The commonest names with a word that starts as typed, for the entity filters."""
        return reply({"names": await asyncio.to_thread(engine.names, request.typed, request.role)})

    @app.get("/discover", response_model=schemas.DiscoverAnswer)
    async def discover() -> Response:
        """The relations that the index holds, largest first."""
        return reply({"groups": (await batcher.submit(engine.discover, [None]))[0]})

    @app.get("/info")
    async def info() -> dict[str, Any]:
        """The index's size, kind and recall, and labels, types and sentences from a sample of its rows."""
        return engine.version.info

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """`stale` means that a newer version of the index could not be opened. Needs no token."""
        rows = {} if token else {"rows": len(engine.version.opened)}
        return {"status": "stale" if app.state.stale else "ok", **rows}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers=PAGE_HEADERS)

    app.mount("/page", StaticFiles(directory=PAGE))
    return app
