"""A method is a marking, a head and a loss; a recipe adds how to train it. Quick to import."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from relspace.errors import UserError, check_positive, flag
from relspace.model.inputs.forms import FORMS, FormName

CNN_MODEL_TYPE = "relspace-cnn"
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


_DEFAULT: dict[str, Any] = {
    "marking": "C+M", "head": "class-means", "max_length": 128, "base_lr": 3e-5,
    "optimizer": "adamw", "warmup": 0.1, "weight_decay": 1e-5, "decay": True, "epsilon": 1e-8, "clip": 1.0,
}  # fmt: skip
_PENG = {"head": "linear", "epochs": 6, "batch_size": 64, "max_length": 100}
_RBERT = {
    "marking": "rbert", "head": "rbert", "epochs": 5, "batch_size": 16,
    "base_lr": 2e-5, "warmup": 0, "weight_decay": 0,
}  # fmt: skip
_ZHOU_TRAINING = {"base_lr": 5e-5, "max_length": 512, "weight_decay": 0, "epsilon": 1e-6}
_ZHOU = _ZHOU_TRAINING | {"marking": "typed-punct", "head": "mlp", "epochs": 5, "batch_size": 64}
# How each recipe departs from the default. `base_lr` is the rate for a 768-wide encoder.
PRESETS: dict[RecipeName, dict[str, Any]] = {
    "default": {},
    "prototypes": {"epochs": 0, "none_share": 0.3},
    "peng": _PENG,
    "peng-original": _PENG | {"optimizer": "adamw-uncorrected", "warmup": 500},
    "cnn": {
        "head": "linear", "epochs": 100, "batch_size": 160, "filter_widths": (3,),
        "lr": 0.1, "optimizer": "sgd", "warmup": 0, "decay": False, "clip": None,
    },
    "rbert": _RBERT,
    "rbert-no-sep": _RBERT | {"marking": "unmarked"},
    "rbert-no-ent": _RBERT | {"head": "rbert-no-ent"},
    "rbert-no-sep-no-ent": _RBERT | {"marking": "unmarked", "head": "rbert-no-ent"},
    "zhou": _ZHOU,
    "zhou-confidence": _ZHOU | {"loss": "confidence"},
    "rationale": _ZHOU_TRAINING | {"head": "rationale"},
}  # fmt: skip


@dataclass(frozen=True)
class Optimization:
    """What the training loop is told."""

    lr: float
    optimizer: OptimizerName = "adamw"
    warmup: float = 0.1
    """Below 1, a share of all steps; otherwise a number of steps."""
    decay: bool = True
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    clip: float | None = 1.0


@dataclass(frozen=True)
class Recipe:
    """How a classifier is trained: a named recipe, and the settings that override it."""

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
    fraction: float = 1.0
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

    def __post_init__(self) -> None:
        if self.recipe not in PRESETS:
            raise UserError(f"unknown recipe {self.recipe!r}; choose from {', '.join(PRESETS)}")
        for name, value in self._preset.items():
            if name in vars(self) and getattr(self, name) is None:
                object.__setattr__(self, name, value)
        self._check_ranges()
        self._check_combination()

    @property
    def _preset(self) -> dict[str, Any]:
        return _DEFAULT | PRESETS[self.recipe]

    @property
    def form(self) -> FormName:
        return self.marking or self._preset["marking"]

    @property
    def window(self) -> int:
        return self.max_length or self._preset["max_length"]

    def _check_ranges(self) -> None:
        positive = ("batch_size", "lr", "max_length", "fraction", "max_triggers")
        check_positive(**{name: getattr(self, name) for name in positive})
        widths = [1] if self.filter_widths is None else self.filter_widths
        check_positive(filter_widths=min(widths, default=0))
        if not max(widths) <= self.window <= LONGEST_INPUT:
            limit = f"{flag('max_length')} can be {LONGEST_INPUT:,} at most"
            raise UserError(f"{limit}, and no filter can be wider")
        for name in ("epochs", "warmup", "weight_decay", "none_share"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise UserError(f"{flag(name)} must be 0 or more, not {getattr(self, name)}")
        if self.fraction > 1 or (self.none_share or 0) >= 1:
            names = f"{flag('fraction')} and {flag('none_share')}"
            raise UserError(f"{names} are shares of 1, such as 0.1 for 10%")

    def _check_combination(self) -> None:
        form, marking = FORMS[self.form], flag("marking", self.marking)
        for name in ("word_vectors", "filter_widths"):
            if getattr(self, name) and self.recipe != "cnn":
                raise UserError(f"{flag(name)} needs {flag('recipe', 'cnn')}")
        for name in GRAPH_OPTIONS:
            if getattr(self, name) and self.head != "rationale":
                raise UserError(f"{flag(name)} needs {flag('recipe', 'rationale')}, with its own head")
        if self.recipe == "prototypes" and (
            self.head != "class-means" or self.loss or self.epochs or self.lr
        ):
            others = f"{flag('head')}, {flag('loss')}, {flag('epochs')} or {flag('lr')}"
            raise UserError(f"{flag('recipe', 'prototypes')} trains nothing, so it takes no {others}")
        if self.recipe == "cnn" and self.head not in ("linear", "class-means"):
            raise UserError(f"the CNN takes {flag('head', 'linear')} or class-means")
        if self.recipe == "cnn" and form.markers not in ("tokens", "none"):
            raise UserError(f"the CNN has offsets in place of markers, so it takes no {marking}")

    def sized(self, rows: int, width: int) -> Self:
        """With the settings that follow from the data's size and the encoder's width filled in."""
        batch_size = self.batch_size or (32 if rows > 100 else 16)
        epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, math.ceil(WANTED_STEPS / math.ceil(rows / batch_size))))
        return replace(
            self,
            batch_size=batch_size,
            epochs=epochs if self.epochs is None else self.epochs,
            lr=self.lr or self._preset["base_lr"] * BASE_WIDTH / width,
        )

    def optimization(self) -> Optimization:
        """Of a recipe that is `sized`."""
        settings = self._preset | vars(self)
        names = ("lr", "optimizer", "warmup", "decay", "epsilon", "clip")
        return Optimization(**{name: settings[name] for name in names})

    def facts(self) -> dict[str, object]:
        facts = self._preset | asdict(self) | {"word_vectors": self.word_vectors and self.word_vectors.name}
        return {"name": facts.pop("recipe"), **facts}


RECIPES = {name: Recipe(name) for name in PRESETS}
