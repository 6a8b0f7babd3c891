"""The training loop. Once a step the ranks vote, so that they report, save and stop together."""

import time
from dataclasses import dataclass

from relspace.errors import JobError
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.distributed.stopping import Stopped, StopRequest
from relspace.pretrain.engine import Engine, learning_rate
from relspace.pretrain.objective import Objective
from relspace.pretrain.reporting import Reporter
from relspace.pretrain.sampling.sampler import RankBatch
from relspace.pretrain.sampling.stream import BatchStream
from relspace.pretrain.settings import PretrainingJob
from relspace.pretrain.snapshots import Snapshots

SECONDS_BETWEEN_REPORTS = 0.5
SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True)
class StepPlan:
    """What the ranks agreed on. Without a batch, the job stops."""

    batch: RankBatch | None = None
    tokens: int = 0
    masked_tokens: int = 0
    stop_requested: bool = False
    report_due: bool = False
    save_due: bool = False
    waited: float = 0.0


@dataclass
class Loop:
    job: PretrainingJob
    ranks: Ranks
    engine: Engine
    stream: BatchStream
    stop: StopRequest
    reporter: Reporter
    snapshots: Snapshots

    def run(self, step: int) -> None:
        """Trains on from `step` steps done."""
        training, execution = self.job.training, self.job.execution
        objective = Objective(self.engine, training, self.ranks)
        self._reported = self._saved = time.monotonic()
        plan = self._vote()
        while plan.batch:
            started, current, step = time.monotonic(), plan, step + 1
            is_last = step == training.steps
            losses = objective.accumulate(plan.batch, plan.masked_tokens)
            plan = StepPlan() if is_last else self._vote()  # while the GPU runs the backward pass
            rate = learning_rate(training, step)
            figures = {"grad_norm": self.engine.step(rate), "lr": rate}
            seconds = time.monotonic() - started
            figures |= {"tokens": current.tokens, "masked_tokens": current.masked_tokens}
            figures |= {
                "sentences_per_second": training.sentences / seconds,
                "data_wait": plan.waited / seconds,
            }
            self.reporter.add(step, losses, figures)

            save = step % execution.save_every == 0 if execution.save_every else plan.save_due
            save = not is_last and (save or not plan.batch)
            score = execution.dev and (is_last or step % execution.eval_every == 0)
            if save or score or is_last or plan.report_due:
                self.reporter.flush(**self.snapshots.dev_scores(step) if score else {})
                self._reported = time.monotonic()
            if save:
                self.reporter.sync()
                self.snapshots.save_checkpoint(step, self.reporter.last)
                self._saved = time.monotonic()
        if step < training.steps:
            raise self._early_end(step, plan)
        self.snapshots.export(step, self.reporter.last)

    def _vote(self) -> StepPlan:
        """Waits until every rank has its next batch, or one of them cannot or should not go on."""
        batch, waited = None, 0.0
        while True:
            started = time.monotonic()
            stopping = self.stop.is_made()
            batch = batch or (None if stopping or self.stream.failure else self.stream.poll())
            waited += (now := time.monotonic()) - started
            chunks = batch.chunks if batch else []
            ready, tokens, masked, stops, failures, report, save = self.ranks.totals(
                batch is not None,
                sum(len(chunk.packed.ids) for chunk in chunks),
                sum(len(chunk.targets) for chunk in chunks),
                self.stop.is_made(),
                self.stream.failure is not None,
                now - self._reported > SECONDS_BETWEEN_REPORTS,
                now - self._saved > SECONDS_BETWEEN_CHECKPOINTS,
            )
            if stops or failures:
                return StepPlan(stop_requested=stops > 0)
            if ready == self.ranks.count:
                return StepPlan(
                    batch, tokens, masked, report_due=report > 0, save_due=save > 0, waited=waited
                )

    def _early_end(self, step: int, plan: StepPlan) -> JobError:
        state = f"step {step} is saved" if step else "no step was made"
        advice = f"{state}; run the same command to continue"
        if plan.stop_requested:
            return Stopped(f"stopped on request: {advice}")
        failure = next(filter(None, self.ranks.gather(self.stream.failure)))
        return JobError(f"{failure}: {advice}")
