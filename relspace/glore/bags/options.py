"""How a bag-level extractor is trained. Quick to import."""

from dataclasses import dataclass, fields
from pathlib import Path

from relspace.errors import UserError, check_positive, flag
from relspace.finetune.recipes import OptimizerName, Recipe

PCNN_LR, PCNN_EPOCHS = 2e-3, 16


@dataclass(frozen=True)
class BagOptions:
    """The training of the sentence encoder and its attention."""

    epochs: int | None = None
    """By default 16 for the PCNN. For an encoder 5 to 25: more for less data."""
    batch_size: int = 64
    """Bags a step."""
    bag_size: int = 32
    """A larger bag trains on this many of its sentences, drawn afresh each time. Scoring uses them all."""
    lr: float | None = None
    """Peak learning rate. By default 0.002 for the PCNN, and as in `relspace finetune` for an encoder."""
    optimizer: OptimizerName = "adamw"
    """The rate rises for a tenth of the steps and then falls, with any of them."""
    max_length: int = 128
    """Tokens a sentence; a longer one is cut to a window around its entities."""
    word_vectors: Path | None = None
    """For the PCNN: a GloVe text file."""

    def recipe(self, pcnn: bool) -> Recipe:
        check_positive(bag_size=self.bag_size, epochs=self.epochs)
        if self.word_vectors and not pcnn:
            raise UserError(f"{flag('word_vectors')} is for the PCNN, which takes no {flag('model')}")
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "bag_size"}
        if pcnn:
            given.update(recipe="cnn", epochs=self.epochs or PCNN_EPOCHS, lr=self.lr or PCNN_LR, warmup=0.1)
        return Recipe(**given)
