"""A token classifier as a tagger of names. The BERT family runs on the packed encoder."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import BertWordPieceTokenizer, Tokenizer
from torch import Tensor, nn

from relspace.errors import UserError
from relspace.extraction.whole_names import Tagged, whole_names
from relspace.model.devices import choose_device, inference_dtype
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.inference import batch_tokens, length_sorted_batches
from relspace.model.encoder.precision import inference_encoder
from relspace.model.encoder.probe import Probe, plain_probe
from relspace.model.folder.source import CONFIG, TOKENIZER, TOKENIZER_SETTINGS, WEIGHTS, local_path
from relspace.model.inputs.packing import PackedBatch, bounds_of, concatenated_ranges

OUTSIDE = "O"
PLACES, OPENING, CLOSING = "IBELSU", "BSU", "ELSU"


class PackedTokenClassifier(nn.Module):
    def __init__(
        self, config: dict[str, Any], weights: dict[str, Tensor], probe: Probe, device: torch.device
    ) -> None:
        super().__init__()
        self.encoder, self.precision = inference_encoder(config, weights, probe, device, classifies=True)
        self.weight, self.bias = (weights[f"classifier.{x}"].float().to(device) for x in ("weight", "bias"))

    def forward(self, batch: PackedBatch) -> Tensor:
        return nn.functional.linear(self.encoder(batch).float(), self.weight, self.bias)


class PaddedTokenClassifier(nn.Module):
    """Any other architecture, through transformers' own forward."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        super().__init__()
        import transformers

        from relspace.model.folder.hub import quiet_transformers

        with quiet_transformers():
            model = transformers.AutoModelForTokenClassification.from_pretrained(
                folder, trust_remote_code=False
            )
        self.model = model.to(device, inference_dtype("auto", device, model.config.hidden_size))

    def forward(self, batch: PackedBatch) -> Tensor:
        mask = torch.from_numpy(np.arange(batch.lengths.max()) < batch.lengths[:, None])
        ids = torch.full(mask.shape, self.model.config.pad_token_id or 0)
        ids[mask] = torch.from_numpy(batch.ids).long()
        ids, mask = ids.to(self.model.device), mask.to(self.model.device)
        return self.model(input_ids=ids, attention_mask=mask).logits[mask][batch.rows].float()


def _tokenizer(folder: Path, config: dict[str, Any]) -> Tokenizer:
    """transformers takes seconds to import, so it only reads the rarer layouts."""
    if (folder / TOKENIZER).is_file():
        return Tokenizer.from_file(str(folder / TOKENIZER))
    stored = folder / TOKENIZER_SETTINGS
    settings = json.loads(stored.read_bytes()) if stored.is_file() else {}
    if config["model_type"] == "bert" and settings.get("tokenizer_class", "BertTokenizer") == "BertTokenizer":
        words = BertWordPieceTokenizer(
            str(folder / "vocab.txt"),
            lowercase=settings.get("do_lower_case", True),
            strip_accents=settings.get("strip_accents"),
        )
        return Tokenizer.from_str(words.to_str())
    import transformers

    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer


def _parts(label: str) -> tuple[str, str]:
    """A label's place in its name, and its type. A label without a place goes on from the word before."""
    return (label[0], label[2:]) if label[0] in PLACES and label[1:2] == "-" else ("I", label)


class Tagger:
    """Gives each sentence's names as spans of characters, with their types. A word's first piece decides."""

    def __init__(self, name: str, device: str | None = None) -> None:
        self._device = choose_device(device)
        config = json.loads((local_path(name, "settings") / CONFIG).read_bytes())
        if not any("TokenClassification" in kind for kind in config.get("architectures") or ()):
            raise UserError(f"cannot load {name} as an NER model: it does not classify tokens")
        folder = local_path(name)
        network: nn.Module
        try:
            labels = [_parts(config["id2label"][str(n)]) for n in range(len(config["id2label"]))]
            self._tokenizer = _tokenizer(folder, config)
            self._tokenizer.no_padding()
            # RoBERTa keeps two positions for itself.
            self._tokenizer.enable_truncation(config.get("max_position_embeddings", 512) - 2)
            if Architecture.from_config(config) and (folder / WEIGHTS).is_file():
                probe = plain_probe(lambda text: self._tokenizer.encode(text).ids)
                network = PackedTokenClassifier(config, load_file(folder / WEIGHTS), probe, self._device)
            else:
                network = PaddedTokenClassifier(folder, self._device)
        except (OSError, KeyError, ValueError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"cannot load {name} as an NER model: {cause}") from None
        self._network = network.eval().requires_grad_(False)
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is text
        self.types = sorted({kind for _, kind in labels} - {OUTSIDE})
        self._kinds = np.array([[kind == each for each in self.types] for _, kind in labels], np.float32)
        self._places = np.array(
            [[x == each and kind != OUTSIDE for each in PLACES] for x, kind in labels], np.float32
        )

    def __call__(self, sentences: list[str]) -> Iterator[list[Tagged]]:
        ids: list[list[int]] = []
        firsts: list[list[int]] = []
        words: list[list[list[int]]] = []
        for encoding in self._tokenizer.encode_batch(sentences):
            words.append(spans := [])
            last = None
            for window in (encoding, *encoding.overflowing):
                ids.append(window.ids)
                firsts.append(places := [])
                for place, (word, (start, end)) in enumerate(
                    zip(window.word_ids, window.offsets, strict=True)
                ):
                    if word is None:
                        continue
                    if word == last:
                        spans[-1][1] = end
                    else:
                        spans.append([start, end])
                        places.append(place)
                    last = word
        answers = self._classify(ids, firsts)
        bounds = bounds_of(np.array([*map(len, words)], np.int64))
        for text, spans, first in zip(sentences, words, bounds.tolist(), strict=False):
            yield whole_names(text, self._runs(spans, answers[first : first + len(spans)]))

    @torch.no_grad()
    def _classify(self, ids: list[list[int]], firsts: list[list[int]]) -> np.ndarray:
        """The labels' probabilities at each window's `firsts`, end to end."""
        lengths, counts = (np.array([*map(len, lists)], np.int64) for lists in (ids, firsts))
        starts = bounds_of(counts)
        found = np.empty((starts[-1], len(self._places)), np.float32)
        for chosen in length_sorted_batches(lengths, batch_tokens(self._device)):
            tokens, rows = (
                np.fromiter(chain.from_iterable(lists[n] for n in chosen), np.int32)
                for lists in (ids, firsts)
            )
            if len(rows):
                bounds = bounds_of(lengths[chosen])
                logits = self._network(
                    PackedBatch(tokens, bounds, np.repeat(bounds[:-1], counts[chosen]) + rows)
                )
                found[concatenated_ranges(starts[chosen], counts[chosen])] = logits.softmax(1).cpu().numpy()
        return found

    def _runs(self, words: list[list[int]], probabilities: np.ndarray) -> list[Tagged]:
        """A tagger that is unsure of a name's type still knows where it goes on, so types are voted last."""
        by_place, by_type = probabilities @ self._places, probabilities @ self._kinds
        places, kinds = [PLACES[n] for n in by_place.argmax(1).tolist()], by_type.argmax(1).tolist()
        runs: list[list[int]] = []
        for word in np.flatnonzero(by_type.sum(1) > 0.5).tolist():
            is_open = runs and runs[-1][1] == word and places[word - 1] not in CLOSING
            # Where names open with no mark, only a change of type parts them.
            is_same = is_open and (places[runs[-1][0]] in OPENING or kinds[word] == kinds[word - 1])
            if is_same and places[word] not in OPENING:
                runs[-1][1] += 1
            else:
                runs.append([word, word + 1])
        return [(words[a][0], words[b - 1][1], self.types[by_type[a:b].sum(0).argmax()]) for a, b in runs]
