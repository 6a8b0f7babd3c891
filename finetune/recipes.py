"""A method is a marking, a head and a loss; a recipe adds how to train it. Quick to import."""

import math
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Literal, Self

from relspace.errors import UserError, flag
from relspace.model.inputs.forms import FORMS, FormName

HeadName = Literal["class-means", "linear", "mlp", "rbert", "rbert-no-ent", "pooler", "rationale"]
LossName = Literal["cross-entropy", "confidence", "multi-label"]
OptimizerName = Literal["adamw", "adamw-uncorrected", "sgd"]
RecipeName = Literal[
    "default", "prototypes", "peng", "peng-original", "cnn",
    "rbert", "rbert-no-sep", "rbert-no-ent", "rbert-no-sep-no-ent", "zhou", "zhou-confidence", "rationale",
]  # fmt: skip

BASE_WIDTH, LONGEST_INPUT = 768, 65_536
WANTED_STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 200, 5, 25
GRAPH_OPTIONS = (
    "omit_type_branch", "omit_trigger_branch", "omit_rgcn", "omit_entity_states",
    "derive_triggers", "max_triggers",
)  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    name: str = "default"
    marking: FormName = "C+M"
    head: HeadName = "class-means"
    loss: LossName | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    base_lr: float = 3e-5
    """The rate for a 768-wide encoder."""
    max_length: int = 128
    optimizer: OptimizerName = "adamw"
    warmup: float = 0.1
    """Below 1, a share of all steps; otherwise a number of steps."""
    decay: bool = True
    weight_decay: float = 1e-5
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    clip: float | None = 1.0
    omit_end_token: bool = False
    omit_word_spaces: bool = False
    fraction: float = 1.0
    none_share: float = 0.3
    word_vectors: Path | None = None
    filter_widths: tuple[int, ...] = (3,)
    omit_type_branch: bool = False
    omit_trigger_branch: bool = False
    omit_rgcn: bool = False
    omit_entity_states: bool = False
    derive_triggers: bool = False
    max_triggers: int = 1000

    def sized(self, rows: int, width: int) -> Self:
        """With the settings that follow from the data's size and the encoder's width filled in."""
        batch_size = self.batch_size or (32 if rows > 100 else 16)
        epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, math.ceil(WANTED_STEPS / math.ceil(rows / batch_size))))
        return replace(
            self,
            batch_size=batch_size,
            epochs=epochs if self.epochs is None else self.epochs,
            lr=self.lr or self.base_lr * BASE_WIDTH / width,
        )

    def facts(self) -> dict[str, object]:
        return asdict(self) | {"word_vectors": self.word_vectors and self.word_vectors.name}


_PENG = Recipe(head="linear", epochs=6, batch_size=64, max_length=100)
_RBERT = Recipe(
    marking="rbert", head="rbert", epochs=5, batch_size=16, base_lr=2e-5, warmup=0, weight_decay=0
)
_ZHOU = Recipe(
    marking="typed-punct",
    head="mlp",
    epochs=5,
    batch_size=64,
    base_lr=5e-5,
    max_length=512,
    weight_decay=0,
    epsilon=1e-6,
)
RECIPES: dict[RecipeName, Recipe] = {
    "default": Recipe(),
    "prototypes": Recipe(epochs=0),
    "peng": _PENG,
    "peng-original": replace(_PENG, optimizer="adamw-uncorrected", warmup=500),
    "cnn": Recipe(
        head="linear", epochs=100, batch_size=160, lr=0.1, optimizer="sgd", warmup=0, decay=False, clip=None
    ),
    "rbert": _RBERT,
    "rbert-no-sep": replace(_RBERT, marking="unmarked"),
    "rbert-no-ent": replace(_RBERT, head="rbert-no-ent"),
    "rbert-no-sep-no-ent": replace(_RBERT, marking="unmarked", head="rbert-no-ent"),
    "zhou": _ZHOU,
    "zhou-confidence": replace(_ZHOU, loss="confidence"),
    "rationale": replace(_ZHOU, marking="C+M", head="rationale", epochs=None, batch_size=None),
}


@dataclass(frozen=True)
class MethodOptions:
    """The method. Each flag that is given overrides the recipe."""

    recipe: RecipeName = "default"
    """A published method, or ours. `prototypes` trains nothing and adds a "none of these" answer."""
    marking: FormName | None = None
    """How the encoder is shown the two entities."""
    head: HeadName | None = None
    """What turns the encoder's states into scores."""
    loss: LossName | None = None
    """By default multi-label if any row has several labels, else cross-entropy."""
    epochs: int | None = None
    """By default 5 to 25: more for less data."""
    batch_size: int | None = None
    """Sentences a step."""
    lr: float | None = None
    """Peak learning rate. By default the recipe's, times 768 / the encoder's width."""
    max_length: int | None = None
    """Tokens a sentence; a longer one is cut to a window around its entities."""
    optimizer: OptimizerName | None = None
    """adamw-uncorrected has no bias correction, as in the code of Peng et al."""
    warmup: float | None = None
    """Below 1, a share of all steps; otherwise a number of steps."""
    weight_decay: float | None = None
    """Not applied to biases and norms."""
    fraction: float | None = None
    """Train on this share of each label's rows, rounded up, such as 0.01."""
    none_share: float | None = None
    """For prototypes: the share of sentences expected to have none of the relations (0.3)."""
    word_vectors: Path | None = None
    """For the CNN: a GloVe text file."""
    filter_widths: tuple[int, ...] | None = None
    """For the CNN: the widths of its filters (3)."""
    omit_end_token: bool = False
    """Leave out [SEP], as R-BERT's paper seems to."""
    omit_word_spaces: bool = False
    """Tokenise each word without its space, as the code of Zhou and Chen does."""
    omit_type_branch: bool = False
    """For the rationale graph: leave out the type pairs."""
    omit_trigger_branch: bool = False
    """For the rationale graph: leave out the triggers."""
    omit_rgcn: bool = False
    """For the rationale graph: read the relations' vectors as they are, with no update or propagation."""
    omit_entity_states: bool = False
    """For the rationale graph: read [CLS] alone, as its paper does, and not the entities' markers too."""
    derive_triggers: bool = False
    """For the rationale graph: derive triggers from word counts even if the data annotates some."""
    max_triggers: int | None = None
    """For the rationale graph: how many of the commonest triggers get a node (1000)."""

    def resolve(self) -> Recipe:
        given = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        chosen = {name: value for name, value in given.items() if value is not None}
        recipe = replace(RECIPES[self.recipe], name=self.recipe, **chosen)
        check_positive(**{name: given[name] for name in ("batch_size", "lr", "max_length", "fraction")})
        check_positive(filter_widths=min(recipe.filter_widths, default=0), max_triggers=self.max_triggers)
        if recipe.max_length > LONGEST_INPUT or max(self.filter_widths or [0]) > recipe.max_length:
            raise UserError(f"--max-length can be {LONGEST_INPUT:,} at most, and no filter can be wider")
        for name in ("epochs", "warmup", "weight_decay", "none_share"):
            if not 0 <= chosen.get(name, 0) < math.inf:
                raise UserError(f"{flag(name)} must be 0 or more, not {chosen[name]}")
        if recipe.fraction > 1 or recipe.none_share >= 1:
            raise UserError("--fraction and --none-share are shares of 1, such as 0.1 for 10%")
        for name, owner in (("none_share", "prototypes"), ("word_vectors", "cnn"), ("filter_widths", "cnn")):
            if name in chosen and self.recipe != owner:
                raise UserError(f"{flag(name)} needs --recipe {owner}")
        for name in GRAPH_OPTIONS:
            if given[name] and recipe.head != "rationale":
                raise UserError(f"{flag(name)} needs --recipe rationale, with its own head")
        if recipe.head == "rationale" and FORMS[recipe.marking].typed:
            raise UserError(
                f"the rationale graph predicts the types, so it takes no --marking {recipe.marking}, "
                "which shows them"
            )
        if self.recipe == "prototypes" and (self.head or self.loss or self.epochs or self.lr):
            raise UserError(
                "--recipe prototypes trains nothing, so it takes no --head, --loss, --epochs or --lr"
            )
        if self.recipe == "cnn" and recipe.head not in ("linear", "class-means"):
            raise UserError("the CNN takes --head linear or class-means")
        if self.recipe == "cnn" and FORMS[recipe.marking].markers not in ("tokens", "none"):
            raise UserError(
                f"the CNN has offsets in place of markers, so it takes no --marking {recipe.marking}"
            )
        return recipe


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag(name)} must be above 0, not {value}")
