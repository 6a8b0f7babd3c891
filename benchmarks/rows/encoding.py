"""Text to vectors, and a file to an index, against stock transformers."""

import gc
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.bench import Bench, Distance, ModelName, largest_cosine_distance
from benchmarks.report import OURS, Outcome
from benchmarks.timing import median_time
from relspace.apps.cli import main as command
from relspace.data.instance import Instance
from relspace.data.json_lines import to_record
from relspace.data.marked_text import TAGS
from relspace.model.devices import inference_dtype
from relspace.model.folder.stored import load_model, load_vocabulary
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import unit
from relspace.retrieval import layout
from relspace.retrieval.plan import choose_plan, default_budget
from relspace.retrieval.rows import Extent, Rows

STOCK_BATCH = {"cpu": 32, "cuda": 512}
COMPRESSING = "stock bf16, compressed"
DTYPES = {"stock fp32": torch.float32, "stock bf16": torch.bfloat16, COMPRESSING: torch.bfloat16}
REFERENCE_ROWS, WARM_UP_ROWS, TRAINING_ROWS, LEAST_COSINE = 2048, 16, 32768, 0.998
TARGETS_WITHOUT_BF16 = {"stock fp32": 1.1}
Targets = dict[str, float | None]


@dataclass(frozen=True)
class Texts:
    count: int
    data: str = "T-REx and FewRel"
    model: ModelName = "base"
    limit: int = 128


def tagged(record: dict) -> str:
    """The peer's own way from a JSON line to marked text."""
    text = record["text"]
    for place, tag in sorted(
        zip([*record["h"]["pos"], *record["t"]["pos"]], TAGS, strict=True), reverse=True
    ):
        text = text[:place] + tag + text[place:]
    return text


class TransformersPeer:
    """The fast tokenizer on all texts at once, then batches of like length, with one wait at the end."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import AutoModel, AutoTokenizer

        self.model = AutoModel.from_pretrained(folder, dtype=dtype, add_pooling_layer=False).to(device).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        marking = json.loads((folder / "relspace.json").read_bytes())["marking"]
        self.marker_ids = [marking[name] for name in ("head_open", "head_close", "tail_open", "tail_close")]
        self.markers = self.tokenizer.convert_ids_to_tokens(self.marker_ids)
        self.tokenizer.add_tokens(self.markers, special_tokens=True)

    def with_markers(self, text: str) -> str:
        for tag, marker in zip(TAGS, self.markers, strict=True):
            text = text.replace(f" {tag}", f"{marker} ").replace(tag, marker)  # a word keeps its space
        return text

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> np.ndarray:
        marked, device, pad = (
            list(map(self.with_markers, texts)),
            self.model.device,
            self.tokenizer.pad_token_id,
        )
        tokens = self.tokenizer(marked, return_attention_mask=False, return_token_type_ids=False)["input_ids"]
        order = np.argsort([-len(each) for each in tokens])
        vectors = torch.empty(len(texts), 2 * self.model.config.hidden_size, device=device)
        for start in range(0, len(order), STOCK_BATCH[device.type]):
            rows = order[start : start + STOCK_BATCH[device.type]]
            ids = np.full((len(rows), len(tokens[rows[0]])), pad)
            for line, row in zip(ids, rows, strict=True):
                line[: len(tokens[row])] = tokens[row]
            places = np.stack([(ids == marker).argmax(1) for marker in self.marker_ids[::2]], 1)
            places += ids.shape[1] * np.arange(len(rows))[:, None]
            uneven = len(tokens[rows[-1]]) < ids.shape[1]
            ids, places, rows = (
                torch.from_numpy(x).to(device, non_blocking=True) for x in (ids, places, rows)
            )
            states = self.model(ids, attention_mask=ids != pad if uneven else None).last_hidden_state
            vectors[rows] = states.flatten(0, 1)[places].flatten(1).float()
        return vectors.cpu().numpy()


def comparable(bench: Bench, texts: Texts) -> tuple[list[Instance], int]:
    """Sentences that both sides read alike, and their tokens: the peer has no window and no nested tags."""
    count = bench.sized(texts.count, 48)
    instances = [
        each
        for each in bench.instances(texts.data, 2 * count)
        if (each.head.end < each.tail.start or each.tail.end < each.head.start)
        and each.text == " ".join(each.text.split())
        and not any(tag in each.text for tag in TAGS)
    ]
    lengths = load_vocabulary(bench.model(texts.model)).tokenizer(instances).lengths + 6
    kept = np.flatnonzero(lengths <= texts.limit)[:count]
    return [instances[row] for row in kept], int(lengths[kept].sum())


def compare(
    bench: Bench, title: str, texts: Texts, targets: Targets,
    prepare: Callable[[list[dict]], Callable[[str], tuple[Outcome, np.ndarray]]],
) -> None:  # fmt: skip
    instances, tokens = comparable(bench, texts)
    records, device = [to_record(each) for each in instances], bench.device
    bench.describe(
        f"{title}, {len(records):,} sentences of {texts.data} ({tokens / len(records):.1f} tokens each, "
        f"limit {texts.limit}), {bench.model_title(texts.model)}",
        Distance("1 - cosine to stock fp32, in the worst sentence", largest_cosine_distance),
        tolerance=0.02,
    )
    if "stock fp32" not in targets:
        first = [tagged(record) for record in records[:REFERENCE_ROWS]]
        bench.reference = TransformersPeer(bench.model(texts.model), device, torch.float32).encode(first)
    measure, outputs = prepare(records), {}

    def kept(name: str) -> tuple[Outcome, object]:
        result, output = measure(name)
        if name == OURS:
            outputs[name] = (output() if callable(output) else output)[: len(bench.reference)].copy()
        return result, output

    gc.freeze()  # neither side should pay for scanning the benchmark's own data
    own_dtype = inference_dtype("auto", device, bench.config(texts.model)["hidden_size"])
    for name in sorted([OURS, *targets], key=lambda name: name != "stock fp32"):
        target = (targets if own_dtype == torch.bfloat16 else TARGETS_WITHOUT_BF16).get(name)
        result = bench.enter(name, partial(kept, name), len(records), target)
        bench.rate_against_limit(
            result, bench.forward_flops(texts.model, tokens), DTYPES.get(name, own_dtype)
        )
        if name == OURS and result.difference is not None:
            cosines = (unit(outputs[OURS].astype(np.float32)) * unit(bench.reference)).sum(1)
            bench.check("1 - mean cosine to fp32", 1 - cosines.mean(), 1 - LEAST_COSINE)
    gc.unfreeze()


def timed(bench: Bench, work: Callable[[], object], warm_up: Callable[[], object]) -> tuple[Outcome, object]:
    """A CPU warms up on a few sentences, and a GPU, which prepares for each new shape, on all."""
    first = warm_up if bench.device.type == "cpu" else work
    seconds, rounds, start_up, value = median_time(work, bench.device, 3 * bench.budget, first, fewest=1)
    return Outcome(seconds=seconds, rounds=rounds, start_up=start_up - seconds * (first is work)), value


def encode(bench: Bench, texts: Texts, targets: Targets) -> None:
    folder, device = bench.model(texts.model), bench.device

    def prepare(records: list[dict]) -> Callable:
        sentences = [tagged(record) for record in records]

        def measure(name: str) -> tuple[Outcome, np.ndarray]:
            if name != OURS:
                run = TransformersPeer(folder, device, DTYPES[name]).encode
                return timed(bench, lambda: run(sentences), lambda: run(sentences[:WARM_UP_ROWS]))
            stored = load_model(folder)
            vocabulary = stored.vocabulary.with_max_length(texts.limit)
            model = RelationModel(replace(stored, vocabulary=vocabulary), str(device))

            def run_cold() -> np.ndarray:
                # Or later rounds would find every word already tokenised.
                model.tokenizer._words, model.tokenizer._cached_bytes = {}, 0
                return model.encode(sentences)

            return timed(bench, run_cold, lambda: model.encode(sentences[:WARM_UP_ROWS]))

        return measure

    compare(bench, "encode from text", texts, targets, prepare)


def index(bench: Bench, texts: Texts, targets: Targets) -> None:
    """Both sides load the model, read JSON lines and write the vectors and the records.

    relspace compresses a large index. The peers keep theirs flat, but for one that trains the same codes.
    """
    folder, device = bench.model(texts.model), bench.device

    def ours(data: Path, out: Path) -> Callable[[], np.ndarray]:
        words = ["index", "--model", folder, "--data", data, "--out", out, "--device", device, "--overwrite"]
        assert command(list(map(str, words))) == 0, "relspace index refused"
        rows = Rows(out, Extent(**layout.read_index_manifest(out)["rows"]))
        return lambda: np.concatenate([block["vector"].copy() for _, block in rows.blocks()])

    def theirs(name: str, data: Path, out: Path) -> Callable[[], np.ndarray]:
        from relspace.retrieval.library import faiss

        lines = data.read_bytes()
        vectors = TransformersPeer(folder, device, DTYPES[name]).encode(
            [tagged(json.loads(x)) for x in lines.splitlines()]
        )
        faiss.normalize_L2(vectors)
        plan = choose_plan(*vectors.shape, default_budget()) if name == COMPRESSING else None
        built = faiss.index_factory(vectors.shape[1], plan.factory if plan else "Flat")
        built.train(vectors[:TRAINING_ROWS])
        built.add(vectors)
        faiss.write_index(built, str(out / "vectors.faiss"))
        (out / "records.jsonl").write_bytes(lines)
        return lambda: vectors

    def prepare(records: list[dict]) -> Callable:
        whole, few = bench.new_folder() / "all.jsonl", bench.new_folder() / "few.jsonl"
        for path, part in ((whole, records), (few, records[:WARM_UP_ROWS])):
            path.write_text("".join(json.dumps(record) + "\n" for record in part))

        def measure(name: str) -> tuple[Outcome, object]:
            build, out = ours if name == OURS else partial(theirs, name), bench.new_folder()
            return timed(bench, partial(build, whole, out), partial(build, few, out))

        return measure

    compare(bench, "index from a file", texts, targets, prepare)
