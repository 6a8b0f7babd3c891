"""The settings of a BERT-family model."""

from dataclasses import dataclass
from typing import Any

from relspace.errors import UserError

PREFIXES = {"bert": "bert", "roberta": "roberta", "xlm-roberta": "roberta", "camembert": "roberta"}
LARGEST_HEAD = 128


@dataclass(frozen=True)
class Architecture:
    prefix: str
    """What transformers calls the encoder inside the masked-LM model."""
    vocabulary: int
    hidden: int
    layers: int
    heads: int
    intermediate: int
    positions: int
    token_types: int
    pad_id: int | None
    epsilon: float
    hidden_dropout: float
    attention_dropout: float
    initializer_range: float

    @property
    def first_position(self) -> int:
        """RoBERTa counts positions from just after its padding id."""
        return 0 if self.prefix == "bert" else (self.pad_id or 0) + 1

    @classmethod
    def from_config(cls, config: dict[str, Any], dropout: float | None = None) -> "Architecture | None":
        """None for a model that the packed encoder cannot run. Defaults are those of transformers."""
        prefix = PREFIXES.get(config.get("model_type", ""))
        if (
            prefix is None
            or config.get("hidden_act", "gelu") != "gelu"
            or config.get("position_embedding_type", "absolute") != "absolute"
            or not config.get("tie_word_embeddings", True)
            or config.get("is_decoder")
        ):
            return None
        if dropout is not None:
            config = config | {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
        found = cls(
            prefix=prefix,
            vocabulary=config.get("vocab_size", 50265 if config["model_type"] == "roberta" else 30522),
            hidden=config.get("hidden_size", 768),
            layers=config.get("num_hidden_layers", 12),
            heads=config.get("num_attention_heads", 12),
            intermediate=config.get("intermediate_size", 3072),
            positions=config.get("max_position_embeddings", 512),
            token_types=config.get("type_vocab_size", 2),
            pad_id=config.get("pad_token_id", 0 if prefix == "bert" else 1),
            epsilon=config.get("layer_norm_eps", 1e-12),
            hidden_dropout=config.get("hidden_dropout_prob", 0.1),
            attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
            initializer_range=config.get("initializer_range", 0.02),
        )
        for rate in (found.hidden_dropout, found.attention_dropout):
            if not 0 <= rate < 1:
                raise UserError(f"dropout must be at least 0 and below 1, not {rate}")
        if found.heads < 1 or found.hidden % found.heads:
            raise UserError(f"the model's hidden size {found.hidden} does not split into {found.heads} heads")
        return found if found.hidden // found.heads <= LARGEST_HEAD else None
