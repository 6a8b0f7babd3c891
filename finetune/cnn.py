"""The convolutional baseline: words, their offsets to the two mentions, and tags where the data has them."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import regex
import torch
import torch.nn.functional as F
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn

from relspace.data.instance import Instance
from relspace.data.names import UNSPACED
from relspace.data.word_vectors import read_word_vectors
from relspace.finetune.network import Network
from relspace.finetune.recipes import CNN_MODEL_TYPE, Recipe
from relspace.kernels.products import linear, round_up
from relspace.model.folder.stored import StoredModel
from relspace.model.inputs.marking import Marking, mark
from relspace.model.inputs.packing import bounds_of
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized
from relspace.model.inputs.vocabulary import Vocabulary

SPECIAL_WORDS = ["[UNK]", "[CLS]", "[SEP]", "[E1]", "[/E1]", "[E2]", "[/E2]", "[HEAD]", "[TAIL]"]
WORD_WIDTH, FEATURE_WIDTH, FILTERS, DROPOUT = 50, 5, 230, 0.5
ROWS_MULTIPLE = 128  # oneDNN compiles a product anew for each shape
TAGS = ("pos", "ner")
# A token's tags ride in its id's high bits, so that marking cuts and hides them with their word.
WORD_BITS, TAG_BITS = 31, 16
PIECE = re.compile(r"\S+")


def _splitter(texts: Sequence[str]) -> pre_tokenizers.PreTokenizer:
    """Into words. In data that is mostly in Chinese or another unspaced script, its characters are words."""
    words, character = pre_tokenizers.BertPreTokenizer(), f"[{UNSPACED}]"
    unspaced = sum(len(regex.findall(character, text)) for text in texts if not text.isascii())
    if unspaced <= sum(text.count(" ") for text in texts):
        return words
    return pre_tokenizers.Sequence([words, pre_tokenizers.Split(Regex(character), "isolated")])


def new_cnn(instances: Sequence[Instance], recipe: Recipe, piecewise: bool = False) -> StoredModel:
    """Only a word table, for the words of `instances` and of the recipe's word vectors.

    A `piecewise` CNN pools three pieces of a sentence apart, cut after each mention's first word."""
    splitter = _splitter([each.text for each in instances])
    counts = Counter(word for each in instances for word, _ in splitter.pre_tokenize_str(each.text.lower()))
    known = read_word_vectors(recipe.word_vectors) if recipe.word_vectors else {}
    # Words seen once stay unknown, so that the unknown word is trained too.
    words = dict.fromkeys([*SPECIAL_WORDS, *known, *(word for word, count in counts.items() if count > 1)])
    numbers = {word: number for number, word in enumerate(words)}
    width = len(next(iter(known.values()))) if known else WORD_WIDTH
    table = torch.randn(len(words), width) * 0.5
    if known:
        table[[numbers[word] for word in known]] = torch.from_numpy(np.stack(list(known.values())))
    tokenizer = Tokenizer(models.WordLevel(numbers, SPECIAL_WORDS[0]))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), splitter
    marking = Marking(1, 2, None, 3, 4, 5, 6, 7, 8, recipe.window)
    tags = {
        tag: sorted({getattr(word, tag) for each in instances for word in each.words} - {None})
        for tag in TAGS
    }
    shape = {"filter_widths": list(recipe.filter_widths or ()), "tags": tags, "pieces": 3 if piecewise else 1}
    config = {"model_type": CNN_MODEL_TYPE, **shape}
    vocabulary = Vocabulary(SentenceTokenizer(tokenizer.to_str()), {}, marking)
    return StoredModel(config, {"word_embeddings.weight": table}, vocabulary)


class ConvolutionNetwork(Network):
    def __init__(self, model: StoredModel) -> None:
        super().__init__(model.vocabulary.tokenizer, model.vocabulary.marking)
        self._model, table = model, model.weights["word_embeddings.weight"]
        self.tags = {tag: names for tag, names in model.config["tags"].items() if names}
        self.word_embeddings = nn.Embedding.from_pretrained(table.clone(), freeze=False)
        self.offsets = nn.ModuleList(nn.Embedding(2 * self.marking.max_length, FEATURE_WIDTH) for _ in "ht")
        self.tag_embeddings = nn.ModuleList(
            nn.Embedding(len(names) + 1, FEATURE_WIDTH, padding_idx=0) for names in self.tags.values()
        )
        inputs = table.shape[1] + FEATURE_WIDTH * (2 + len(self.tags))
        self.filters = nn.ModuleList(
            nn.Conv1d(inputs, FILTERS, size) for size in model.config["filter_widths"]
        )
        self.pieces = model.config.get("pieces", 1)
        self.width = FILTERS * len(self.filters) * self.pieces // 2
        if len(model.weights) > 1:
            self.load_state_dict(model.weights)

    def tokenize(self, instances: Sequence[Instance]) -> Tokenized:
        sentences = self.tokenizer(instances)
        if not self.tags:
            return sentences
        numbers = {tag: {name: i for i, name in enumerate(names, 1)} for tag, names in self.tags.items()}
        codes = []
        for each in instances:
            starts = [word.start for word in each.words]
            cuts = sorted([0, each.head.start, each.head.end, each.tail.start, each.tail.end, len(each.text)])
            for piece in (found for span in pairwise(cuts) for found in PIECE.finditer(each.text, *span)):
                word = each.words[max(0, bisect_right(starts, piece.start()) - 1)] if starts else None
                tags = [known.get(getattr(word, tag, None), 0) for tag, known in numbers.items()]
                code = sum(tag << (WORD_BITS + TAG_BITS * i) for i, tag in enumerate(tags))
                codes += [code] * len(self.tokenizer.ids(piece[0]))
        return replace(sentences, tokens=sentences.tokens + np.array(codes, np.int64))

    def features(self, sentences: Tokenized, blanks: np.ndarray | None = None) -> Tensor:
        marked = mark(sentences, self.marking, blanks)
        lengths = np.diff(marked.bounds)
        owners, places = np.repeat(np.arange(len(lengths)), lengths), np.arange(len(marked.ids))
        offsets = places - marked.markers[owners, ::2].T
        pieces = 3 * owners + (offsets > 0).sum(0) if self.pieces == 3 else owners
        columns = [
            marked.ids % (1 << WORD_BITS),
            *(offsets + self.marking.max_length),
            *((marked.ids >> (WORD_BITS + TAG_BITS * i)) % (1 << TAG_BITS) for i in range(len(self.tags))),
        ]
        stacked = torch.from_numpy(np.stack([*columns, owners, pieces]))
        *columns, owner, piece = stacked.to(self.device, non_blocking=True)
        tables = [self.word_embeddings, *self.offsets, *self.tag_embeddings]
        count, filters = len(lengths) * self.pieces, cast(Iterable[nn.Conv1d], self.filters)
        if owner.is_cpu and not torch.is_grad_enabled():
            vectors = [table.get_parameter("weight") for table in tables]
            pooled = [_maxima(_looked_up(vectors, columns, owner, each), piece, count) for each in filters]
        else:
            tokens = torch.cat([table(column) for table, column in zip(tables, columns, strict=True)], dim=1)
            pooled = [self._pool(tokens, owner, count, each, piece) for each in filters]
        return F.dropout(torch.cat(pooled, dim=1).view(len(lengths), -1).relu(), DROPOUT, self.training)

    @staticmethod
    def _pool(
        tokens: Tensor, owner: Tensor, count: int, filters: nn.Conv1d, piece: Tensor | None = None
    ) -> Tensor:
        """Convolves each sentence, and takes the maxima of `count` pieces: by default, of the sentences."""
        windows = _windows(tokens, owner, filters.kernel_size[0], ROWS_MULTIPLE).flatten(1)
        weight, piece = filters.weight.transpose(1, 2).flatten(1), owner if piece is None else piece
        return _LargestResponses.apply(windows, weight, filters.bias, piece, count)

    def export(self) -> StoredModel:
        weights = {
            name: each.cpu() for name, each in self.state_dict().items() if not name.startswith("head.")
        }
        return replace(self._model, weights=weights)


def _windows(tokens: Tensor, owner: Tensor, size: int, multiple: int = 1) -> Tensor:
    """The `size` rows around each token, with zeros beyond its sentence. Padded to a `multiple` of tokens."""
    count, device = len(tokens), tokens.device
    places = torch.arange(count, device=device)[:, None] + torch.arange(size, device=device) - (size - 1) // 2
    inside = F.pad(owner, ((size - 1) // 2, size // 2), value=-1).unfold(0, size, 1) == owner[:, None]
    rows = F.pad((places + 1) * inside, (0, 0, 0, -count % multiple))
    return F.pad(tokens, (0, 0, 1, 0)).index_select(0, rows.flatten()).view(len(rows), size, -1)


def _looked_up(tables: list[Tensor], columns: list[Tensor], owner: Tensor, filters: nn.Conv1d) -> Tensor:
    """The convolution as sums of rows, so that each distinct word and offset is multiplied only once."""
    words, numbers = np.unique(columns[0].numpy(), return_inverse=True)
    tables = [tables[0][np.resize(words, round_up(len(words), ROWS_MULTIPLE))], *tables[1:]]
    weights = filters.weight.permute(2, 0, 1).flatten(0, 1).split([each.shape[1] for each in tables], dim=1)
    parts = [linear(table, weight.contiguous()) for table, weight in zip(tables, weights, strict=True)]
    size = filters.kernel_size[0]
    parts[0].view(-1, size, FILTERS)[:, (size - 1) // 2] += filters.get_parameter("bias")
    firsts = torch.from_numpy(1 + bounds_of(np.array([len(each) for each in tables]))[:-1])
    rows = _windows(torch.stack([torch.from_numpy(numbers), *columns[1:]], 1) + firsts, owner, size)
    products = torch.cat([torch.zeros_like(parts[0][:1]), *parts]).view(-1, FILTERS)
    return F.embedding_bag((rows * size + torch.arange(size)[:, None]).flatten(1), products, mode="sum")


def _maxima(values: Tensor, piece: Tensor, count: int) -> Tensor:
    index, empty = piece[:, None].expand_as(values), values.new_zeros(count, values.shape[1])
    return empty.scatter_reduce_(0, index, values, "amax", include_self=False)


class _LargestResponses(torch.autograd.Function):
    """Each piece's maxima of `windows @ weight.T + bias`; 0 for an empty piece. Later rows are padding.

    Only one window of a piece matters to each filter, so both gradients are sparse products."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, weight: Tensor, bias: Tensor, piece: Tensor, count: int) -> Tensor:
        responses = linear(windows, weight, bias)[: len(piece)]
        pooled = _maxima(responses, piece, count)
        if windows.requires_grad:
            numbers = torch.arange(1, len(piece) + 1, device=piece.device, dtype=responses.dtype)
            marked = responses.eq_(pooled.index_select(0, piece)).mul_(numbers[:, None])
            ctx.save_for_backward(windows, weight, _maxima(marked, piece, count).int() - 1)
        return pooled

    @staticmethod
    def backward(ctx: Any, d_pooled: Tensor) -> tuple[Tensor | None, ...]:
        windows, weight, winners = ctx.saved_tensors
        d_pooled, winners = d_pooled * (winners >= 0), winners.clamp(min=0)
        d_weight = F.embedding_bag(winners.T, windows, mode="sum", per_sample_weights=d_pooled.T)
        rows, order = winners.flatten().sort(stable=True)
        offsets = torch.searchsorted(rows, torch.arange(len(windows), device=rows.device, dtype=rows.dtype))
        d_windows = F.embedding_bag(
            order % len(weight), weight, offsets, mode="sum", per_sample_weights=d_pooled.take(order)
        )
        return d_windows, d_weight, d_pooled.sum(0), None, None
