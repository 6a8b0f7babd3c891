"""From the public files to the tables of docs/results.md: download, prepare, pre-train, fine-tune, score.

    python launch/recipe.py --model google-bert/bert-base-uncased --out runs/base

Every step is a `relspace` command, printed as it starts. Its result is kept in OUT/scores, so the same call
goes on where it stopped.
"""

import contextlib
import hashlib
import io
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Literal, get_args

import tyro

from relspace.apps.cli import main
from relspace.errors import UserError
from relspace.runtime.atomic import atomic_file, check_output_folder, partial_folder
from relspace.runtime.manifest import read_manifest, write_manifest

Part = Literal["table", "semeval", "formats", "episodic", "crossre"]
Encoder = Literal["plain", "mtb", "cp", "ours"]
Row = Sequence[str]

TITLES = {"plain": "plain", "mtb": "MTB on T-REx", "cp": "CP on T-REx", "ours": "this recipe"}
RBERT = ("rbert", "rbert-no-sep", "rbert-no-ent", "rbert-no-sep-no-ent")
REPRESENTATIONS = ("entity-mask", "C+M", "punct", "typed-marker", "typed-punct")


@dataclass
class RecipeFlags:
    model: str
    """The encoder to start from."""
    out: Path
    """The folder for corpora, runs and scores."""
    data: Path | None = None
    """Holds a folder for each data set, its files gzipped or not. Sets that it lacks are downloaded."""
    parts: tuple[Part, ...] = get_args(Part)
    """The tables to make."""
    encoders: tuple[Encoder, ...] = get_args(Encoder)
    """The columns of the main table."""
    steps: int = 2000
    """Of pre-training."""
    batch_size: int = 256
    """Of pre-training."""
    lr: float = 3e-5
    """Of pre-training."""
    pretraining_seeds: int = 3
    """Encoders of each kind. Each is fine-tuned with every seed, and a cell is the median of all."""
    seeds: int = 3
    """Of fine-tuning."""
    study_fraction: float = 1.0
    """The share of Wiki80's 10% file that `formats` trains on."""
    more_text: tuple[Path, ...] = ()
    """Further files for this recipe's corpus, such as the output of `relspace align`."""
    episodes_from: Path | None = None
    """FewRel's training relations, which cannot be downloaded here. Without it, `episodic` is left out."""
    episodic_steps: int = 10_000
    """Of four episodes."""
    crossre: str | None = None
    """One domain's files, such as crossre/ai for ai-train.json. Without it, `crossre` is left out."""

    def claim_out(self) -> None:
        """Kept corpora and encoders are found by name, so they must come from the same inputs."""
        marker = self.out / "recipe.json"
        inputs = {"model": self.model, "more_text": list(map(str, self.more_text))}
        check_output_folder(self.out, marker.name)
        if marker.exists() and read_manifest(marker, 1, "recipe") != inputs:
            raise UserError(f"{self.out} was made with another --model or --more-text; choose another --out")
        write_manifest(marker, 1, inputs)

    def folder(self, name: str) -> Path:
        folder = (self.data or self.out / "data") / name
        if self.data is None or not folder.is_dir():
            self.report("download", name, "--out", folder)
        return folder

    def file(self, name: str) -> Path:
        path = self.folder(Path(name).parent.name) / Path(name).name
        return path if path.exists() else path.with_name(path.name + ".gz")

    def report(self, *words: object) -> dict[str, Any]:
        command = list(map(str, words))
        kept = (
            self.out
            / "scores"
            / f"{command[0]}-{hashlib.sha256(repr(command).encode()).hexdigest()[:12]}.json"
        )
        if not kept.exists():
            print("relspace", shlex.join(command), file=sys.stderr, flush=True)
            trains = command[0] == "finetune" or "--train" in command
            with (
                partial_folder(self.out / "scratch") as scratch,
                contextlib.redirect_stdout(io.StringIO()) as output,
            ):
                if status := main([*command, "--json", *(["--out", str(scratch)] if trains else [])]):
                    sys.exit(status)
            with atomic_file(kept) as partial:
                partial.write_text(json.dumps({"command": command, **json.loads(output.getvalue())}))
        return json.loads(kept.read_text())

    def launch(self, *words: object) -> None:
        """Ray and DeepSpeed get a process of their own."""
        print("relspace", shlex.join(map(str, words)), file=sys.stderr, flush=True)
        if status := subprocess.call([sys.executable, "-m", "relspace", *map(str, words)], stdout=sys.stderr):
            sys.exit(status)

    def corpus(self, wide: bool) -> Path:
        """Without the evaluation files' sentences and entity pairs, or FewRel's validation relations."""
        corpus, data = self.out / ("corpus" if wide else "corpus-trex"), [self.folder("trex")]
        if wide:
            data += [self.folder("redocred"), self.folder("rebel"), *self.more_text]
        if not corpus.exists():
            self.launch(
                *("prepare", "--data", *data, "--model", self.model, "--out", corpus),
                *("--exclude", self.file("wiki80/dev.txt")),
                *("--exclude-relations", self.file("fewrel/val_wiki.json")),
                *(("--max-per-pair", 4) if wide else ()),
            )
        return corpus

    def models(self, kind: Encoder) -> Iterator[str | Path]:
        if kind == "plain":
            yield self.model
            return
        method: tuple[object, ...] = ("--recipe", kind)
        if kind == "ours":
            method = ("--descriptions", self.file("fewrel/pid2name.json"), "--relation-power", 0.5)
        for seed in range(42, 42 + self.pretraining_seeds):
            run = self.out / f"{kind}-{self.steps}x{self.batch_size}-lr{self.lr}-seed{seed}"
            if not (run / "model").exists():
                self.launch(
                    *("pretrain", "--data", self.corpus(kind == "ours"), "--model", self.model, "--out", run),
                    *(
                        "--steps",
                        self.steps,
                        "--batch-size",
                        self.batch_size,
                        "--lr",
                        self.lr,
                        "--seed",
                        seed,
                    ),
                    *method,
                )
            yield run / "model"

    def fewshot(self, kind: Encoder, data: str, *flags: object) -> list[dict[str, Any]]:
        return [
            self.report("fewshot", "--model", model, "--data", self.file(data), *flags)
            for model in self.models(kind)
        ]

    def finetuned(self, kind: Encoder, *flags: object) -> str:
        reports = [
            self.report("finetune", "--model", model, "--seeds", self.seeds, *flags)
            for model in self.models(kind)
        ]
        return cell([score for report in reports for score in report["scores"]])

    def column(self, kind: Encoder) -> dict[str, str]:
        flags = ("--descriptions", self.file("fewrel/pid2name.json"), "--neighbours", 10)
        wiki, pubmed = (
            self.fewshot(kind, "fewrel/val_wiki.json", *flags),
            self.fewshot(kind, "fewrel/val_pubmed.json"),
        )
        ways = {"cosine": "5-way 1-shot, frozen", "dot": "the same by dot product"}
        ways |= {"with descriptions": "the same with descriptions", "zero-shot": "5-way zero-shot"}
        cells = {title: cell([each["accuracies"][way] for each in wiki]) for way, title in ways.items()}
        cells["nearest-relation P@10"] = cell([each["neighbour_precision"] for each in wiki])
        cells["PubMed 5-way 1-shot"] = cell([each["score"] for each in pubmed])
        for title, train, test in (
            ("Wiki80 1%", "wiki80/train_0.01.txt", "wiki80/dev.txt"),
            ("SemEval 1%", "semeval/train_0.01.txt", "semeval/test.txt"),
            ("ChemProt 10%", "chemprot/train_0.1.txt", "chemprot/test.txt"),
        ):
            for head in ("linear", "class-means"):
                files = ("--train", self.file(train), "--test", self.file(test))
                cells[f"{title}, {head} head"] = self.finetuned(kind, *files, "--head", head)
        return cells

    def table(self) -> Iterator[Row]:
        columns = [self.column(kind) for kind in self.encoders]
        yield ["", *(TITLES[kind] for kind in self.encoders)]
        yield from ([title, *(column[title] for column in columns)] for title in columns[0])

    def semeval(self) -> Iterator[Row]:
        files = ("--train", self.file("semeval/train.txt"), self.file("semeval/dev.txt"))
        files += ("--test", self.file("semeval/test.txt"))
        yield ["SemEval, all 8,000 sentences", "official macro-F1"]
        yield ["rbert, plain encoder", self.finetuned("plain", *files, "--recipe", "rbert")]
        yield from ([name, self.finetuned("ours", *files, "--recipe", name)] for name in (*RBERT, "default"))

    def formats(self) -> Iterator[Row]:
        files = ("--data", self.file("wiki80/train_0.1.txt"), "--test", self.file("wiki80/dev.txt"))
        files += ("--fraction", self.study_fraction)
        methods = (("--model", next(self.models("ours"))), ("--recipe", "cnn"))
        encoder, cnn = (self.report("study", *files, "--seeds", self.seeds, *flags) for flags in methods)
        shared = {
            row["with"]: f"{row['right']:.1f} / {row['wrong']:.1f}"
            for row in encoder["shared"]
            if row["of"] == "C+M"
        }
        yield [
            f"Wiki80 {10 * self.study_fraction:g}%, accuracy",
            "encoder",
            "shares % of C+M's right / wrong answers",
            "CNN",
        ]
        for name, found in encoder["formats"].items():
            yield [name, cell(found["scores"]), shared.get(name, ""), cell(cnn["formats"][name]["scores"])]

    def episodic(self) -> Iterator[Row]:
        training = ("--train", self.episodes_from, "--steps", self.episodic_steps)
        yield ["5-way 1-shot after episodic training", "dot product", "cosine"]
        for kind in ("plain", "ours"):
            runs = (
                self.fewshot(kind, "fewrel/val_wiki.json", *training, "--similarity", way)
                for way in ("dot", "cosine")
            )
            yield [TITLES[kind], *(cell([each["score"] for each in reports]) for reports in runs)]

    def crossre_table(self) -> Iterator[Row]:
        files = [
            word for part in ("train", "dev", "test") for word in (f"--{part}", f"{self.crossre}-{part}.json")
        ]
        methods = [(name, "cross-entropy") for name in REPRESENTATIONS]
        yield ["CrossRE, --recipe zhou", "loss", "micro-F1 without NA"]
        for marking, loss in [*methods, ("typed-punct", "confidence"), ("typed-punct", "multi-label")]:
            flags = ("--recipe", "zhou", "--marking", marking, "--loss", loss, "--batch-size", 16)
            yield [marking, loss, self.finetuned("ours", *files, *flags)]


def cell(scores: Sequence[float]) -> str:
    return f"{median(scores):.1f}" + (f" ({min(scores):.1f}-{max(scores):.1f})" if len(scores) > 1 else "")


if __name__ == "__main__":
    recipe = tyro.cli(RecipeFlags, description=__doc__)
    try:
        recipe.claim_out()
    except UserError as error:
        print(f"recipe: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    tables = {"table": recipe.table, "semeval": recipe.semeval, "formats": recipe.formats}
    tables |= {"episodic": recipe.episodic} if recipe.episodes_from else {}
    tables |= {"crossre": recipe.crossre_table} if recipe.crossre else {}
    for part in filter(tables.__contains__, recipe.parts):
        header, *rows = tables[part]()
        print(
            *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)),
            "",
            sep="\n",
            flush=True,
        )
