"""The route that turns raw text into triples."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter
from pydantic import BaseModel, Field

from relspace.api.extraction import Extraction
from relspace.apps.service import schemas
from relspace.apps.service.batching import Batcher
from relspace.apps.service.engine import SearchEngine
from relspace.data.inputs import Items
from relspace.data.json_lines import Record
from relspace.errors import UserError
from relspace.extraction.triples import find_triples
from relspace.model.folder.source import DEFAULT_ENCODER

MOST_TEXT_CHARACTERS = 50_000
MOST_PAIRS = 5_000

Text = Annotated[str, Field(max_length=MOST_TEXT_CHARACTERS)]
Phrases = Annotated[list[schemas.Value], Field(max_length=schemas.MOST_SENTENCES)]


class TextWithId(schemas.Request):
    id: schemas.Value | int
    text: Text


class ExtractRequest(schemas.Request):
    texts: list[Text | TextWithId] = Field(
        min_length=1, max_length=schemas.MOST_SENTENCES, examples=[["Ada Voss founded Acme in Leeds."]]
    )
    relations: Phrases = Field([], description="Phrases.", examples=[["founded by"]])
    table: list[dict[str, Any]] = Field(
        [],
        alias="schema",
        max_length=schemas.MOST_SENTENCES,
        description="Or else rows of phrase, description, head_type, tail_type and symmetric.",
        examples=[[]],
    )
    examples: list[dict[str, Any]] = Field(
        [], max_length=schemas.MOST_SENTENCES, description="Labelled sentences.", examples=[[]]
    )
    entity_types: Phrases = Field([], description="Keep only entities of these types.", examples=[[]])
    min_score: float | None = Field(None, ge=0, le=1, examples=[None])


class TripleEntity(schemas.HitEntity):
    document_pos: tuple[int, int]
    full_name: str


class ExtractedTriple(BaseModel):
    head: str
    relation: str
    tail: str
    score: float = Field(description="The probability that the sentence states the relation.")
    text: str
    h: TripleEntity
    t: TripleEntity
    id: str = Field(description="The text's own, or its place in `texts`.")
    triple_id: str
    symmetric: bool


class ExtractAnswer(BaseModel):
    triples: list[ExtractedTriple]


def _rows(name: str, rows: list[Any]) -> Any:
    """As `Items`, so that no string of a client's is taken for a path."""
    if any(len(orjson.dumps(row)) > 2 * schemas.MOST_CHARACTERS for row in rows):
        raise UserError(f"a row of {name} may have {2 * schemas.MOST_CHARACTERS:,} bytes; shorten it")
    return Items(name, rows) if rows else None


def _triples(engine: SearchEngine, request: ExtractRequest) -> list[Record]:
    texts = [each if isinstance(each, str) else each.model_dump() for each in request.texts]
    if sum(len(each if isinstance(each, str) else each["text"]) for each in texts) > MOST_TEXT_CHARACTERS:
        raise UserError(f"a request may hold {MOST_TEXT_CHARACTERS:,} characters of text; send it in parts")
    encoder, classifier = engine.version.opened.model, engine.version.classifier
    by_phrase = request.relations or request.table or request.examples
    model: Any = (encoder if encoder.matches_phrases else None) if by_phrase else classifier
    extraction = Extraction(
        Items("documents", texts),
        request.relations,
        schema=_rows("schema", request.table),
        examples=_rows("examples", request.examples),
        model=model or DEFAULT_ENCODER,
        device=str(encoder.device),
        entity_types=request.entity_types,
    )
    passages = list(extraction.candidates.passages())
    if extraction.candidates.counts["bad_documents"]:
        raise UserError("a text cannot be read; does it hold a lone surrogate?")
    if (pairs := extraction.candidates.counts["pairs"]) > MOST_PAIRS:
        raise UserError(f"the texts have {pairs:,} entity pairs, and a request may have {MOST_PAIRS:,}")
    return list(find_triples(extraction.scorer, passages, request.min_score))


def extraction_routes(engine: SearchEngine, batcher: Batcher) -> APIRouter:
    router = APIRouter()

    @router.post("/extract", response_model=ExtractAnswer, response_model_exclude_none=True)
    async def extract(request: ExtractRequest) -> dict[str, Any]:
        """The triples in raw texts: of the relations given or, without any, of the index's classifier."""
        (triples,) = await batcher.submit(lambda _: [_triples(engine, request)], [request])
        return {"triples": triples}

    return router
