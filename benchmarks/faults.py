"""Kills ranks of a real job at random moments, and compares the result with an unbroken run.

python -m benchmarks.faults [--kills 30]
"""

import random
import tempfile
import time
from pathlib import Path

import tyro

from relspace.model.folder.stored import load_model, save_model
from tests.pretrain.jobs import Process, assert_same_run, caught_saving, launcher, saved_steps, steps_logged
from tests.tiny_models import write_tiny_model

SAMPLE = Path(__file__).parents[1] / "examples" / "train.jsonl"
STEPS_PER_KILL = 40


def main(kills: int = 30, seed: int = 0) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_model(load_model(write_tiny_model(folder / "stock", "bert")), folder / "model")
        run, unbroken = folder / "run", folder / "unbroken"
        words = ["--data", SAMPLE, "--model", folder / "model", "--batch-size", 16, "--lr", 0.003]
        words += ["--steps", STEPS_PER_KILL * kills, "--save-every", 3, "--zero-stage", 2]

        for kill in range(1, kills + 1):
            with Process(*launcher(2), *words, "--out", run) as job:
                kept = max(saved_steps(run), default=0)
                target = steps_logged(run) + chance.randint(1, 20)
                job.wait_for(lambda: steps_logged(run) >= target, "training")  # noqa: B023
                rank = job.rank(number := chance.randrange(2))
                time.sleep(chance.uniform(0, 0.1))
                if number == 0 and chance.random() < 0.6:
                    job.wait_for(lambda: caught_saving(rank, run), "a save")  # noqa: B023
                rank.kill()
                in_save = any(run.glob("checkpoints/.partial-*"))
                assert job.popen.wait(120) != 0
                assert "damaged" not in job.output
                assert not kept or f"resuming after step {kept}:" in job.output
            print(
                f"kill {kill}: rank {number}, step {steps_logged(run)}{', in a save' * in_save}", flush=True
            )

        for out in (run, unbroken):
            with Process(*launcher(2), *words, "--out", out) as job:
                assert job.finish() == 0, job.output
        assert_same_run(run, unbroken)
        print(
            f"after {kills} kills, all {steps_logged(run)} losses and every weight equal the unbroken run's"
        )


if __name__ == "__main__":
    tyro.cli(main)
