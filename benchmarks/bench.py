"""What a row runs on (device, models and data), and how it enters relspace and each peer."""

import json
import math
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from benchmarks.data import files_of
from benchmarks.report import OUT_OF_MEMORY, Check, Outcome, Report
from benchmarks.timing import PeakMemory, limit_flops
from relspace.data.instance import Instance
from relspace.data.options import ReadOptions
from relspace.data.reading import read_instances
from relspace.model.folder.stored import load_model, save_model
from relspace.pretrain.corpus.prepare import prepare
from relspace.pretrain.corpus.selection import Selection
from relspace.pretrain.corpus.stored import Corpus, is_corpus
from relspace.pretrain.settings import CorpusOptions

ModelName = Literal["base", "small", "roberta", "large", "narrow"]
# Made from the base model, with random weights: its width and depth are multiplied by these.
RESIZED = {"large": (4 / 3, 2), "narrow": (1 / 2, 1 / 2)}
TRACEBACK_FRAMES = 6


class Distance(NamedTuple):
    name: str
    of: Callable[[np.ndarray, np.ndarray], float]
    """Of an output from the reference."""


@dataclass
class Bench:
    device: torch.device
    models: dict[str, str]
    scratch: Path
    """Shared by the rows of one run."""
    quick: bool = False
    report: Report = field(default_factory=lambda: Report(""))
    reference: np.ndarray | None = None
    """What outputs are compared with. If a row sets none, the first output serves."""
    _distance: Distance | None = None

    @property
    def budget(self) -> float:
        """Seconds of timed rounds for each entry."""
        return 0.0 if self.quick else 2.0

    @property
    def report_path(self) -> Path:
        return self.scratch / f"{self.report.name}.json"

    def sized(self, full: int, quick: int) -> int:
        return min(full, quick) if self.quick else full

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def describe(self, title: str, distance: Distance | None = None, tolerance: float = 0) -> None:
        self._distance, self.report.title, self.report.tolerance = distance, title, tolerance
        self.report.measure = distance.name if distance else ""

    def enter(
        self, name: str, measure: Callable[[], tuple[Outcome, Any]], units: float, target: float | None = None
    ) -> Outcome:
        """Adds what `measure` finds for `units` of work, or its failure, to the report on disk.

        The output may be a function, so that a failure in making it does not lose the timing.
        """
        result = Outcome()
        try:
            with PeakMemory(self.device) as peak:
                result, output = measure()
            assert result.seconds
            result.rate, result.target = units / result.seconds, target
            result.peak_bytes = peak.bytes if result.peak_bytes is None else result.peak_bytes
            if self._distance and output is not None:
                output = output() if callable(output) else output
                self.reference = output if self.reference is None else self.reference
                result.difference = float(self._distance.of(output, self.reference))
        except torch.OutOfMemoryError:
            result.error = OUT_OF_MEMORY
        except Exception:
            result.error = traceback.format_exc(-TRACEBACK_FRAMES)
        result.name = name
        self.report.add(result)
        self.report.write(self.report_path)
        return result

    def check(self, what: str, value: float, bound: float, *, at_least: bool = False) -> None:
        self.report.checks.append(Check(what, float(value), bound, at_least))

    def rate_against_limit(self, result: Outcome, flops: float, dtype: torch.dtype) -> None:
        if result.seconds:
            self.report.limits[str(dtype).removeprefix("torch.")] = limit = limit_flops(self.device, dtype)
            result.share_of_limit = flops / result.seconds / limit

    def instances(self, data: str, count: int | None = None) -> list[Instance]:
        """In a fixed random order."""
        found = list(read_instances(files_of(data), labelled=True))
        return [found[row] for row in np.random.default_rng(0).permutation(len(found))[:count]]

    def corpus(self, data: str, model: ModelName) -> Corpus:
        if is_corpus(folder := self.scratch / f"corpus-{model}-{data}"):
            return Corpus(folder)
        selection = Selection(files_of(data), CorpusOptions(), ReadOptions())
        return prepare(selection, str(self.model(model)), folder)

    def model(self, name: ModelName) -> Path:
        """In our format, which stock transformers loads too, so that all start from the same weights."""
        if not (folder := self.scratch / name).exists():
            source = self._source(name)
            if self._is_random(name):
                source = _with_random_weights(source, self.new_folder(), RESIZED.get(name))
            save_model(load_model(source), folder)
        return folder

    def model_title(self, name: ModelName) -> str:
        config, source = self.config(name), Path(self._source(name)).name
        shape = f"{config['num_hidden_layers']} x {config['hidden_size']}"
        return f"{source} ({shape}{', random weights' * self._is_random(name)})"

    def config(self, name: ModelName) -> dict[str, Any]:
        return json.loads((self.model(name) / "config.json").read_bytes())

    def forward_flops(self, name: ModelName, tokens: float, masked_tokens: float = 0) -> float:
        """Of the linear layers on real tokens. Padding and attention's own products count for nothing."""
        config = self.config(name)
        width, inner = config["hidden_size"], config["intermediate_size"]
        layers = config["num_hidden_layers"] * (4 * width + 2 * inner)
        return 2 * width * (layers * tokens + (width + config["vocab_size"]) * masked_tokens)

    def _source(self, name: ModelName) -> str:
        return self.models["base" if name in RESIZED else name]

    def _is_random(self, name: ModelName) -> bool:
        source = Path(self._source(name))
        has_weights = any(path.suffix in (".safetensors", ".bin") for path in source.glob("*"))
        return name in RESIZED or (source.is_dir() and not has_weights)


def _with_random_weights(source: str, folder: Path, factors: tuple[float, float] | None) -> str:
    from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

    config = AutoConfig.from_pretrained(source)
    if factors:
        head_size = config.hidden_size // config.num_attention_heads
        config.num_attention_heads = math.ceil(config.num_attention_heads * factors[0])
        config.hidden_size = head_size * config.num_attention_heads
        config.intermediate_size = 4 * config.hidden_size
        config.num_hidden_layers = math.ceil(config.num_hidden_layers * factors[1])
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return str(folder)


def largest_relative(output: np.ndarray, reference: np.ndarray) -> float:
    return np.abs(output / reference - 1).max()


def largest_cosine_distance(output: np.ndarray, reference: np.ndarray) -> float:
    """Over the rows that the reference has."""
    ours, theirs = torch.tensor(output[: len(reference)]).double(), torch.tensor(reference).double()
    return 1 - torch.cosine_similarity(ours, theirs).min().item()
