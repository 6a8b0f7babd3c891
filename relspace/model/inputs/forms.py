"""The published ways to show an encoder the two entities. Quick to import."""

from dataclasses import dataclass
from typing import Literal

FormName = Literal[
    "C+M", "C+T", "OnlyC", "OnlyM", "OnlyT",
    "entity-mask", "punct", "typed-marker", "typed-punct", "rbert", "unmarked",
]  # fmt: skip


@dataclass(frozen=True)
class Form:
    markers: Literal["tokens", "typed tokens", "punct", "typed punct", "dollars", "none"] = "tokens"
    mention: Literal["name", "blank", "type"] = "name"
    context: bool = True

    @property
    def typed(self) -> bool:
        return self.mention == "type" or self.markers.startswith("typed")


FORMS: dict[FormName, Form] = {
    "C+M": Form(),
    "C+T": Form(mention="type"),
    "OnlyC": Form(mention="blank"),
    "OnlyM": Form(context=False),
    "OnlyT": Form(mention="type", context=False),
    "entity-mask": Form("none", "type"),
    "punct": Form("punct"),
    "typed-marker": Form("typed tokens"),
    "typed-punct": Form("typed punct"),
    "rbert": Form("dollars"),
    "unmarked": Form("none"),
}
