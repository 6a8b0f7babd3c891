"""Gives a model another marking, with the tokens that it needs for the data's entity types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tokenizers import Tokenizer

from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.model.folder.stored import StoredModel
from relspace.model.folder.word_table import new_word_rows, with_word_table, word_table_name
from relspace.model.inputs.forms import FORMS, Form, FormName
from relspace.model.inputs.marking import UNKNOWN_TYPE, Style
from relspace.model.inputs.tokenizing import SentenceTokenizer
from relspace.runtime.lazy import torch

# Where the released CP code starts its type tokens.
FIRST_TYPE_ID = 11
LONGEST_TYPE_TEXT = 8


def check_typed(instances: Iterable[Instance], marking: str) -> None:
    for each in instances:
        if not (each.head.type and each.tail.type):
            raise UserError(
                f"the marking {marking} needs both entities' types ({UNKNOWN_TYPE} if one is not known), "
                f"and this sentence lacks them: {each.text[:80]!r}"
            )


def restyle(
    model: StoredModel,
    name: FormName,
    instances: Sequence[Instance],
    *,
    markers: bool = True,
    end_token: bool = True,
    word_spaces: bool = True,
) -> StoredModel:
    """Types that `instances` lack will count as unknown. The weights change only by new word rows."""
    form, old = FORMS[name], model.vocabulary.marking
    form = form if markers else replace(form, markers="none")
    if form == Form() and end_token and word_spaces and old.style is None:
        return model
    types = {UNKNOWN_TYPE: None}
    if form.typed:
        check_typed(instances, name)
        types |= {str(entity.type): None for each in instances for entity in (each.head, each.tail)}
    definition = model.vocabulary.tokenizer.definition
    spare: dict[str, int] = {}
    if wanted := [token for kind in types for token in _type_tokens(form, kind)]:
        definition, spare = _reserve(definition, list(dict.fromkeys(wanted)))
    tokenizer = SentenceTokenizer(definition, word_spaces, old.true_spaces)

    runs = {}
    for kind in types:
        six = [[each] for each in old.entity_ids]
        own = [[spare[token]] for token in _type_tokens(form, kind)]
        if form.mention == "type":
            six[4:] = own
        if form.markers != "tokens":
            six[:4] = own if form.markers == "typed tokens" else _text_markers(form, kind, tokenizer)
        runs[kind] = six
    style = Style(name, runs, form.typed, form.mention == "name", form.context, end_token, word_spaces)
    marking = replace(old, style=None if form == Form() and end_token and word_spaces else style)
    vocabulary = replace(model.vocabulary, tokenizer=tokenizer, marking=marking)
    return _grown(replace(model, vocabulary=vocabulary, centres={}, matching=None))


def _type_tokens(form: Form, kind: str) -> list[str]:
    if form.markers == "typed tokens":
        return [f"<S:{kind}>", f"</S:{kind}>", f"<O:{kind}>", f"</O:{kind}>"]
    if form.mention != "type":
        return []
    return ["[TYPE-UNK]"] * 2 if kind == UNKNOWN_TYPE else [f"[SUBJ-{kind}]", f"[OBJ-{kind}]"]


def _text_markers(form: Form, kind: str, tokenizer: SentenceTokenizer) -> list[list[int]]:
    if form.markers == "none":
        return [[], [], [], []]
    head, tail = tokenizer.ids("$" if form.markers == "dollars" else "@"), tokenizer.ids("#")
    if form.markers != "typed punct":
        return [head, head, tail, tail]
    words = tokenizer.ids(kind.lower().replace("_", " "))[:LONGEST_TYPE_TEXT]
    star, caret = tokenizer.ids("*"), tokenizer.ids("^")
    return [head + star + words + star, head, tail + caret + words + caret, tail]


def _reserve(definition: str, tokens: list[str]) -> tuple[str, dict[str, int]]:
    """Ids for `tokens`: the vocabulary's unused entries while they last, then new ones."""
    tokenizer = Tokenizer.from_str(definition)
    entries = tokenizer.get_vocab(with_added_tokens=False).items()
    unused = sorted(
        number for entry, number in entries if entry.startswith("[unused") and number >= FIRST_TYPE_ID
    )
    ids = dict(zip(tokens, unused, strict=False))
    if new := tokens[len(unused) :]:
        tokenizer.add_special_tokens(new)
        added = {token.content: number for number, token in tokenizer.get_added_tokens_decoder().items()}
        return tokenizer.to_str(), added | ids
    return definition, ids


def _grown(model: StoredModel) -> StoredModel:
    words = model.weights[word_table_name(model.config, model.weights)]
    missing = 1 + max(model.vocabulary.marking.ids) - len(words)
    if missing <= 0:
        return model
    config, weights = with_word_table(
        model.config, model.weights, torch.cat([words, new_word_rows(words, missing)])
    )
    return replace(model, config=config, weights=weights)
