"""What a pre-training job is told. Quick to import, and checked on construction."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from relspace.data.options import ReadOptions
from relspace.errors import UserError, flag
from relspace.model.folder.source import DEFAULT_ENCODER

MAX_BATCH_SIZE = 2**20


@dataclass(frozen=True)
class Method:
    batch_size: int = 256
    temperature: float = 0.05
    cosine: bool = True
    partner_only: bool = False
    """A sentence's only positive is the one it was drawn with."""
    group_size: int | None = None
    """Sentences meet only those of their own group. None is the whole global batch."""
    by_entity_pair: bool = False
    warmup_steps: int | None = None
    adam_bias_correction: bool = True
    masked_lm_weight: float = 1.0
    bar: float | None = None
    """The cosine that a sentence must beat to state a phrase. Only the phrases recipe has one."""
    unrelated_share: float = 0.25
    sibling_share: float = 0.6
    """The most of those that come from the very sentences of the batch's related pairs."""
    single_share: float = 0.08
    """Of a batch, for the sentences that are their relation's only one."""
    described_share: float = 0.4
    """The chance that a relation's first wording in a batch is followed by its description."""
    largest_batch: int = MAX_BATCH_SIZE


RECIPES = {
    "cp": Method(),
    "authors": Method(batch_size=4096, group_size=64, warmup_steps=500, adam_bias_correction=False),
    "paper": Method(temperature=1.0, cosine=False, partner_only=True),
    # MTB adds the masked-LM losses of a pair's two sides.
    "mtb": Method(temperature=1.0, cosine=False, group_size=2, by_entity_pair=True, masked_lm_weight=2.0),
    # Every rank scores all sentences against all phrases, which bounds the batch.
    "phrases": Method(bar=0.5, largest_batch=8192),
}


def _check_ranges(settings: object, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            wanted = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise UserError(f"{flag(name)} must be {wanted}, not {value}")


@dataclass(frozen=True)
class CorpusOptions:
    """What is kept out of the corpus."""

    exclude: tuple[Path, ...] = ()
    """Evaluation files whose sentences and entity pairs must not be trained on."""
    exclude_relations: tuple[Path, ...] = ()
    """Like --exclude, and these files' relations are kept out too."""
    max_per_pair: int | None = None
    """The most sentences that one entity pair may give to one relation."""

    def __post_init__(self) -> None:
        _check_ranges(self, max_per_pair=(1, math.inf))


@dataclass(frozen=True)
class Training:
    """What is learnt. A resumed run must repeat these."""

    recipe: Literal["cp", "authors", "paper", "mtb", "phrases"] | None = None
    """cp: cosine, negatives from the whole batch. authors: negatives within groups of 64.
    paper: dot product, one positive. mtb: matching the blanks, which needs no labels.
    phrases: also learns direction, no relation, and to match the wordings of --descriptions.
    By default phrases for the built-in encoder, and cp for any other."""
    steps: int = 2000
    """Optimizer steps."""
    batch_size: int | None = None
    """Sentences a step over all ranks: 256, or 4,096 for the authors' recipe."""
    lr: float = 3e-5
    """Peak learning rate. It falls linearly to 0."""
    warmup_steps: int | None = None
    """A tenth of the steps, or 500 for the authors' recipe."""
    weight_decay: float = 1e-5
    """AdamW's, on all but biases and norms."""
    temperature: float | None = None
    """Divides the similarities: 0.05 for cosines, 1 for dot products."""
    blank_probability: float = 0.7
    """The chance of hiding each entity."""
    mask_probability: float = 0.15
    """The chance that a token is chosen for the masked-LM loss."""
    dropout: float | None = None
    """The model's own by default."""
    max_length: int = 64
    """Tokens a sentence. Longer ones are cut around their entities."""
    relation_power: float = 1.0
    """Relations are drawn in proportion to their size to this power; 0 draws them evenly."""
    seed: int = 42
    """Fixes the batches and the dropout."""

    def __post_init__(self) -> None:
        _check_ranges(
            self,
            steps=(1, math.inf),
            batch_size=(4, self.method.largest_batch),
            lr=(0, math.inf),
            warmup_steps=(0, math.inf),
            weight_decay=(0, 1),
            temperature=(1e-6, math.inf),
            blank_probability=(0, 1),
            mask_probability=(0, 1),
            dropout=(0, 0.99),
            max_length=(12, 2**16),
            relation_power=(0, 1),
            seed=(0, 2**63 - 1),
        )
        method = self.method
        warmup = self.steps // 10 if method.warmup_steps is None else method.warmup_steps
        defaults = {
            "batch_size": method.batch_size,
            "temperature": method.temperature,
            "warmup_steps": warmup,
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        if self.sentences % (multiple := method.group_size or 2):
            recipe = self.recipe or "cp"
            raise UserError(f"--batch-size must be a multiple of {multiple} for the {recipe} recipe")
        if method.by_entity_pair and self.relation_power != 1:
            raise UserError("--relation-power does not apply to the mtb recipe, which ignores relations")

    @property
    def method(self) -> Method:
        return RECIPES[self.recipe or "cp"]

    @property
    def sentences(self) -> int:
        return self.batch_size or self.method.batch_size

    @property
    def scale(self) -> float:
        return 1 / (self.temperature or self.method.temperature)


@dataclass(frozen=True)
class Execution:
    """How the job runs. These may change when it resumes."""

    zero_stage: Literal[1, 2, 3] | None = None
    """DeepSpeed ZeRO stage: 1, or with several ranks or chunks 2, which reduces the gradients during
    the backward pass. Stage 3 runs without CUDA graphs."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """bf16 where the device has it, though on a CPU only for a model at least 256 wide."""
    chunk_size: int | None = None
    """Sentences that a rank encodes at once. A larger share is trained by gradient caching.
    Found from the GPU's memory by default."""
    ranks: int | None = None
    """Processes on this machine when no launcher is used: one a GPU, or one."""
    samplers: int | None = None
    """Ray samplers a rank: up to 2, as the CPUs allow."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster to use. By default each node runs a private one."""
    save_every: int | None = None
    """Steps between checkpoints. By default there is one every ten minutes."""
    keep_checkpoints: int = 2
    """How many of the newest checkpoints stay."""
    dev: Path | None = None
    """A labelled file on which few-shot accuracy and P@10 are logged."""
    eval_every: int = 500
    """Steps between scores on --dev."""
    eager: bool = False
    """Do without compilation and CUDA graphs."""

    def __post_init__(self) -> None:
        positive = ("chunk_size", "ranks", "samplers", "save_every", "keep_checkpoints", "eval_every")
        _check_ranges(self, **dict.fromkeys(positive, (1, math.inf)))

    def stage_for(self, chunks: int) -> int:
        """`chunks` are those of all ranks."""
        return self.zero_stage or (2 if chunks > 1 else 1)


@dataclass(frozen=True, kw_only=True)
class PretrainingJob:
    """Pre-train an encoder on pairs of sentences. The same command again resumes."""

    data: tuple[Path, ...]
    """Data files, or corpora from `relspace prepare`."""
    model: str = DEFAULT_ENCODER
    """The encoder to start from: a folder or a hub name."""
    out: Path
    """The run folder. The result is its `model` folder."""
    descriptions: Path | None = None
    """Relations' names and descriptions, which join each batch as extra positives. For the phrases
    recipe, also their wordings."""
    training: Training = field(default_factory=Training)
    execution: Execution = field(default_factory=Execution)
    corpus: CorpusOptions = field(default_factory=CorpusOptions)
    read: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if self.training.recipe is None:  # any other recipe would cost the built-in encoder its phrases
            training = replace(self.training, recipe="phrases" if self.model == DEFAULT_ENCODER else "cp")
            object.__setattr__(self, "training", training)
        if self.descriptions and self.training.recipe not in ("cp", "phrases"):
            raise UserError(f"--descriptions needs the cp or the phrases recipe, not {self.training.recipe}")
        if self.corpus.max_per_pair and self.training.method.by_entity_pair:
            raise UserError("--max-per-pair does not apply to the mtb recipe, which takes 8 sentences a pair")

    def check_ranks(self, count: int) -> None:
        share = self.training.method.group_size or 2
        if self.training.sentences < share * count:
            raise UserError(
                f"--batch-size {self.training.sentences} is too small for {count} ranks: "
                f"the {self.training.recipe} recipe needs {share} sentences a rank"
            )
