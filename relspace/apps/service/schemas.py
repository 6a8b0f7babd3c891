"""The requests and answers of the API, and its limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_BODY_BYTES = 2**20
MOST_SENTENCES = 256
MOST_CHARACTERS = 10_000
MOST_K = 1_000
MOST_HITS = 10_000
MOST_MAPPED = 200
MOST_FILTER_VALUES = 100
MOST_JUDGEMENTS = 500
MOST_REQUESTS = 128

EXAMPLE = "<e1>Ada</e1> married <e2>William</e2>."

Sentence = Annotated[
    str | dict[str, Any],
    Field(description="Text with `<e1>` and `<e2>` tags, or a record with `text`, `h.pos` and `t.pos`."),
]
Sentences = Annotated[list[Sentence], Field(max_length=MOST_SENTENCES, examples=[[EXAMPLE]])]
Judged = Annotated[list[Sentence], Field(max_length=MOST_JUDGEMENTS, examples=[[]])]
Value = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Values = Value | Annotated[list[Value], Field(max_length=MOST_FILTER_VALUES)] | None


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SearchSettings(Request):
    k: int = Field(10, ge=1, le=MOST_K)
    label: Values = Field(None, description="Only rows with one of these labels.", examples=[None])
    entity: Values = Field(
        None,
        description="Only rows whose head or tail has one of these ids, names or parts.",
        examples=[None],
    )
    head: Values = Field(None, description="As `entity`, for the head.", examples=[None])
    tail: Values = Field(None, description="As `entity`, for the tail.", examples=[None])
    type: Values = Field(None, description="Only rows with an entity of these types.", examples=[None])
    head_type: Values = Field(None, description="As `type`, for the head.", examples=[None])
    tail_type: Values = Field(None, description="As `type`, for the tail.", examples=[None])
    per: Literal["sentence", "pair"] | None = Field(
        None, description="One hit for each of these. By default as `/info` says.", examples=[None]
    )
    hide_names: bool = Field(False, description="Hide the query's names, so that only its context counts.")


class SearchRequest(SearchSettings):
    query: Sentence | Sentences = Field(
        description="A marked sentence, a relation in plain words, or several, which are averaged.",
        examples=[EXAMPLE],
    )
    accepted: Judged = Field([], description="Hits that have the relation. The query learns from them.")
    rejected: Judged = Field([], description="Hits that do not. It learns from these too.")
    to_judge: bool = Field(False, description="Give the rows from which the query would learn the most.")
    map: bool = Field(False, description=f"Also place the results on a plane. Needs k <= {MOST_MAPPED}.")


class SearchManyRequest(SearchSettings):
    queries: list[Sentence | Sentences] = Field(max_length=MOST_SENTENCES, examples=[[EXAMPLE, "born in"]])


class EncodeRequest(Request):
    sentences: Sentences
    hide_names: bool = False


class ClassifyRequest(Request):
    sentences: Sentences
    explain: bool = Field(False, description="Add the reason. The model needs a rationale graph.")


class NamesRequest(Request):
    typed: Value = Field("", description="The start of any word of the name.", examples=["Ada"])
    role: Literal["entity", "head", "tail"] = "entity"


class Problem(BaseModel):
    detail: str = Field(description="The cause.")


class HitEntity(BaseModel):
    name: str
    pos: tuple[int, int] = Field(description="A half-open span of Unicode code points.")
    id: str | None = None
    type: str | None = None


class IndexedRow(BaseModel):
    text: str
    h: HitEntity
    t: HitEntity
    relation: str | list[str] | None = None
    id: str | None = None


class Hit(IndexedRow):
    score: float = Field(description="The cosine to the query.")


class Vote(BaseModel):
    label: str
    votes: int
    share: float


class SearchAnswer(BaseModel):
    hits: list[Hit]
    votes: list[Vote]
    map: list[tuple[float, float]] | None = Field(None, description="The query's place, then each hit's.")


class SearchManyAnswer(BaseModel):
    results: list[SearchAnswer]


class SuggestedName(BaseModel):
    name: str
    rows: int


class NamesAnswer(BaseModel):
    names: list[SuggestedName]


class DiscoveredGroup(BaseModel):
    phrase: str
    size: int = Field(description="Its rows; in a large index, estimated from a sample.")
    examples: list[IndexedRow]
    query: list[Sentence] = Field(description="For `/search`.")


class DiscoverAnswer(BaseModel):
    groups: list[DiscoveredGroup]


class EncodeAnswer(BaseModel):
    vectors: list[list[float]]


class PredictedRelation(BaseModel):
    relation: str
    score: float
    relations: list[str]


class ExplainedRelation(PredictedRelation):
    types: tuple[str, str] | None = Field(description="The head's and the tail's type, as predicted.")
    types_weight: float | None = Field(description="The edge from that pair to `relation`.")
    trigger: str | None = Field(description="The words that signal the relation.")
    trigger_pos: tuple[int, int] | None = Field(
        description="In code points. A marked text loses its tags and has its accents composed (NFC) first."
    )
    trigger_node: str | None = Field(description="The nearest training trigger.")
    trigger_weight: float | None = Field(description="The edge from that node, or from none, to `relation`.")
    trigger_source: Literal["annotated", "derived"] | None = Field(description="Of the training triggers.")


class ClassifyAnswer(BaseModel):
    predictions: list[ExplainedRelation | PredictedRelation]
