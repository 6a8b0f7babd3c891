"""Brings in a stock transformers encoder, from a folder, and gives it markers."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from relspace.errors import UserError
from relspace.model.folder.word_table import new_word_rows
from relspace.model.inputs.marking import Marking
from relspace.model.inputs.vocabulary import Vocabulary
from relspace.runtime.process import seeded

MARKER_TOKENS = ["[E1]", "[/E1]", "[E2]", "[/E2]", "[HEAD]", "[TAIL]"]
RELEASED_CP_MARKER_IDS = [1, 2, 3, 4, 5, 6]
DEFAULT_MAX_LENGTH = 128


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def loading(source: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except Exception as error:  # each weight and tokenizer format raises its own types
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot load {source} as a text encoder: {cause}") from error


def import_vocabulary(path: Path, source: str) -> Vocabulary:
    with loading(source):
        tokenizer = transformers.AutoTokenizer.from_pretrained(path, trust_remote_code=False)
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise UserError(f"{source} is not a BERT-like encoder: its tokenizer has no start and end tokens")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{source} has no tokenizer files")
    ids = RELEASED_CP_MARKER_IDS
    if not all(token.startswith("[unused") for token in tokenizer.convert_ids_to_tokens(ids)):
        tokenizer.add_tokens(MARKER_TOKENS, special_tokens=True)
        ids = tokenizer.convert_tokens_to_ids(MARKER_TOKENS)
    specials = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id]
    marking = Marking(*specials, *ids, max_length=DEFAULT_MAX_LENGTH, true_spaces=True)  # type: ignore[misc]
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return Vocabulary.read(Path(folder), marking)


def import_weights(
    path: Path, source: str, marking: Marking
) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The configuration, and the tensors with rows for any new markers and any masked-LM head."""
    with loading(source), seeded():
        model, report = transformers.AutoModelForMaskedLM.from_pretrained(
            path, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        if absent := [name for name in report["missing_keys"] if name.startswith(model.base_model_prefix)]:
            raise ValueError(f"it has no weights for {min(absent)}")
        _grow_vocabulary(model, 1 + max(marking.ids))
    has_head = not report["missing_keys"]
    model.config.architectures = [type(model if has_head else model.base_model).__name__]
    # A tied weight goes by its name in the encoder, whichever module the architecture lists first.
    names = {tensor: name for name, tensor in model.named_parameters() if has_head}
    names |= {tensor: name for name, tensor in model.base_model.named_parameters(model.base_model_prefix)}
    return model.config.to_diff_dict(), {name: tensor.data for tensor, name in names.items()}


def _grow_vocabulary(model: Any, size: int) -> None:
    known = model.get_input_embeddings().num_embeddings
    if size > known:
        words = model.resize_token_embeddings(size, mean_resizing=False).weight.data
        words[known:] = new_word_rows(words[:known], size - known)
