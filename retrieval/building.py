"""Making an index, and adding and removing rows. Each ends by publishing a whole new version."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import compress, islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
import xxhash

from relspace.data.instance import Instance
from relspace.data.json_lines import to_record
from relspace.errors import JobError, UserError, flag
from relspace.model.devices import choose_device
from relspace.model.encoder.architecture import Architecture
from relspace.model.folder.argument import Model, stored_model
from relspace.model.folder.stored import StoredModel, load_model, save_model
from relspace.model.folder.word_table import word_table_name
from relspace.model.relation_model import RelationModel
from relspace.retrieval import layout
from relspace.retrieval.compressed import Compressed
from relspace.retrieval.encoding import BATCH_ROWS, Placement, encode_batches
from relspace.retrieval.keys import Filter, keys_of
from relspace.retrieval.layout import Manifest
from relspace.retrieval.plan import Plan, choose_plan, default_budget
from relspace.retrieval.rows import Extent, Rows, RowWriter, digests, key_entries
from relspace.retrieval.tuning import tune
from relspace.runtime.progress import Progress

# Shares of the rows that may come or go before the effort is tuned again, and before the codes are trained.
RETUNE_AFTER, RETRAIN_AFTER = 0.02, 0.5


@dataclass
class Changes:
    added: int = 0
    resumed: int = 0
    """Of the rows added, those whose vectors an interrupted run had made."""
    already_there: int = 0
    removed: int = 0


def fingerprint(model: StoredModel) -> str:
    """Equal for models that give the same vectors."""
    tokenizer, marking = model.vocabulary.tokenizer, model.vocabulary.marking
    marking = replace(marking, true_spaces=marking.true_spaces and "Metaspace" in tokenizer.definition)
    state = xxhash.xxh3_64(f"{tokenizer.fingerprint()}{marking}".encode())
    encoder = word_table_name(model.config, model.weights).partition(".")[0]
    for name in sorted(name for name in model.weights if name.startswith(encoder)):
        state.update(model.weights[name].flatten().view(torch.uint8).numpy().data)
    return state.hexdigest()


def _dimension(model: StoredModel) -> int:
    if architecture := Architecture.from_config(model.config):
        return 2 * architecture.hidden
    return RelationModel(model, "cpu", "fp32").dimension


class IndexWriter:
    """Use it within `layout.sole_writer`."""

    def __init__(
        self,
        folder: Path,
        placement: Placement = Placement(),  # noqa: B008
        budget: int | None = None,
        raw_text: bool = False,
    ) -> None:
        """`raw_text` says that the new rows are all the pairs of their sentences."""
        self.folder, self._placement, self._budget, self._raw_text = folder, placement, budget, raw_text
        self._device = choose_device(placement.device)
        self.changes = Changes()

    def build(self, model: StoredModel, instances: Iterable[Instance], source: str | None = None) -> None:
        """A new index, in the place of any that is there. `source` identifies the input."""
        if model.config["model_type"].startswith("relspace"):
            raise UserError("an index needs a transformer encoder, and this model is a baseline without one")
        encoder = fingerprint(model)
        draft = layout.DRAFT.read(self.folder) if layout.DRAFT.describes(self.folder) else {}
        # A kill just after publishing leaves a draft that names rows which are in use.
        manifest = self.folder / layout.INDEX.manifest
        published = manifest.read_bytes() if manifest.exists() else b""
        if draft.get("encoder") != encoder or draft["rows"].encode() in published:
            draft = {"encoder": encoder, "rows": layout.reserve_part(self.folder, "rows")}
            layout.write_draft(self.folder, draft)
        extent = Extent(draft["rows"], _dimension(model), role_keys=True)
        self._append(extent, model, instances)
        if not extent.count:
            raise UserError("the input holds no sentence with two entities, so there is nothing to index")
        self.publish_new(model, extent, source)

    def publish_new(self, model: StoredModel, extent: Extent, source: str | None = None) -> None:
        """Publish rows that have been written, as vectors of `model`."""
        save_model(model, self.folder / (name := layout.reserve_part(self.folder, "model")))
        described = layout.describe_part(self.folder, name)
        self._publish({"model": described, "search": None, "memory_budget": None}, extent, source=source)

    def add(self, instances: Iterable[Instance], model: Model | None = None) -> None:
        """Rows that the index already has are left out. A `model` must be the index's own."""
        manifest = layout.read_index_manifest(self.folder)
        own = load_model(layout.checked_part(self.folder, manifest["model"]))
        if model and fingerprint(stored_model(model)) != fingerprint(own):
            raise UserError(f"{flag('model')} is not the encoder that built {self.folder}; leave it out")
        extent = Extent(**manifest["rows"])
        rows = Rows(self.folder, replace(extent))
        blocks = [entries["key"] for entries in rows.key_blocks()]
        known = np.sort(np.concatenate([np.zeros(1, np.uint64), *blocks]))
        for entries in rows.lacking_keys:
            RowWriter(self.folder, extent).append_keys(entries)
        extent.role_keys = True
        self._append(extent, own, instances, known)
        if extent != rows.extent or self._budget:
            self._publish(manifest, extent)

    def remove(self, unwanted: Filter) -> None:
        """The other rows are copied, so that nothing of the removed ones stays on disk."""
        manifest = layout.read_index_manifest(self.folder)
        rows = Rows(self.folder, Extent(**manifest["rows"]))
        kept = ~rows.passing(unwanted)
        self.changes.removed = int((~kept).sum())
        if not self.changes.removed:
            return
        name = layout.reserve_part(self.folder, "rows")
        writer = RowWriter(self.folder, Extent(name, rows.extent.dimension, role_keys=rows.extent.role_keys))
        with Progress("copying", len(rows)) as progress:
            for numbers, block in rows.blocks():
                block = block[kept[numbers]]
                writer.append(block["vector"], rows.records(block))
                progress.advance(len(numbers))
        renumbered = np.cumsum(kept) - 1
        for entries in rows.key_blocks():
            entries = entries[kept[entries["row"]]]
            entries["row"] = renumbered[entries["row"]]
            writer.append_keys(entries)
        self._publish(manifest, writer.extent, kept)

    def _append(
        self,
        extent: Extent,
        model: StoredModel,
        instances: Iterable[Instance],
        known: np.ndarray | None = None,
    ) -> None:
        writer = RowWriter(self.folder, extent)
        batches, ahead = tee(self._batches(writer, iter(instances), known))
        lacking = (list(compress(batch, ~done)) for batch, _, _, done in ahead)
        with (
            Progress("encoding") as progress,
            closing(encode_batches(model, lacking, self._placement)) as encoded,  # type: ignore[type-var]
        ):
            for fresh, (batch, records, vectors, done) in zip(encoded, batches, strict=True):
                if not np.isfinite(fresh).all():
                    raise JobError("the model gives vectors that are not finite; its weights are damaged")
                vectors[~done] = fresh
                keys = [
                    [digest, *keys_of(each)] for digest, each in zip(digests(records), batch, strict=True)
                ]
                writer.append_keys(key_entries(keys, extent.count + np.arange(len(batch))))
                writer.append(vectors, records)
                self.changes.added += len(batch)
                self.changes.resumed += int(done.sum())
                progress.advance(len(batch), units=len(fresh))
        writer.finish()

    def _batches(
        self, writer: RowWriter, instances: Iterator[Instance], known: np.ndarray | None
    ) -> Iterator[tuple[list[Instance], list[bytes], np.ndarray, np.ndarray]]:
        first = writer.extent.count
        while batch := list(islice(instances, BATCH_ROWS.get(self._device.type, BATCH_ROWS["cpu"]))):
            records = [_record(instance) for instance in batch]
            if known is not None:
                hashes = digests(records)
                new = known.take(np.searchsorted(known, hashes), mode="clip") != hashes
                self.changes.already_there += int((~new).sum())
                batch, records = list(compress(batch, new)), list(compress(records, new))
            yield batch, records, *writer.left_behind(first, records)
            first += len(batch)

    def _publish(
        self, previous: Manifest, extent: Extent, kept: np.ndarray | None = None, source: str | None = None
    ) -> None:
        rows, budget = Rows(self.folder, extent), self._budget or previous["memory_budget"]
        plan = choose_plan(len(rows), extent.dimension, budget or default_budget())
        search = self._compress(rows, plan, previous["search"], kept) if plan else None
        fields = {"model": previous["model"], "rows": asdict(extent), "search": search}
        raw_text = previous.get("raw_text", False) or (self._raw_text and self.changes.added > 0)
        layout.publish(
            self.folder, fields | {"memory_budget": budget, "source": source, "raw_text": raw_text}
        )

    def _compress(
        self, rows: Rows, plan: Plan, previous: dict[str, Any] | None, kept: np.ndarray | None
    ) -> dict[str, Any]:
        state: dict[str, Any] = {"changed_since_training": 0, "changed_since_tuning": 0}
        if previous:
            state = {name: previous[name] + self.changes.added + self.changes.removed for name in state}
            same_codes = replace(plan, lists=previous["plan"]["lists"]) == Plan(**previous["plan"])
            if not same_codes or state["changed_since_training"] > RETRAIN_AFTER * len(rows):
                return self._compress(rows, plan, None, None)
            index = Compressed.read(layout.checked_part(self.folder, previous), Plan(**previous["plan"]))
            if kept is not None:
                index.keep(kept)
        else:
            index = Compressed.train(rows, plan, self._device)
        index.catch_up(rows, self._device)
        if not previous or state["changed_since_tuning"] > RETUNE_AFTER * len(rows):
            effort, recall = tune(index, rows, self._device)
            state |= {"effort": asdict(effort), "recall": round(recall, 4), "changed_since_tuning": 0}
        index.write(self.folder / (name := layout.reserve_part(self.folder, "search")))
        described = layout.describe_part(self.folder, name)
        return {**(previous or {}), **described, "plan": asdict(index.plan), **state}


def _record(instance: Instance) -> bytes:
    record = to_record(instance)
    record.pop("words", None)
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
