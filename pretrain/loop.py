"""The training loop. Once a step the ranks vote, so that they save and stop together."""

import time
from dataclasses import dataclass
from functools import partial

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

SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True)
class StepPlan:
    """What the ranks agreed on. Without a batch, the job stops."""

    batch: RankBatch | None = None
    tokens: int = 0
    masked_tokens: int = 0
    stop_requested: bool = False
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
        first, self._saved = step, time.monotonic()
        self._look_ahead(step)
        while (plan := self._next).batch:
            step += 1
            losses = objective.accumulate(plan.batch, plan.masked_tokens, partial(self._look_ahead, step))
            rate = learning_rate(training, step)
            figures = {"lr": rate, "tokens": plan.tokens, "masked_tokens": plan.masked_tokens}
            self.reporter.add(step, losses, self.engine.step(rate), figures, self._next.waited)

            is_last = step == training.steps
            save = step % execution.save_every == 0 if execution.save_every else self._next.save_due
            save = not is_last and (save or not self._next.batch)
            score = execution.dev and (is_last or step % execution.eval_every == 0)
            if save or score or is_last:
                self.reporter.flush(**self.snapshots.dev_scores(step) if score else {})
            if save:
                self.reporter.sync()
                self.snapshots.save_checkpoint(step, self.reporter.last)
                self._saved = time.monotonic()
        if step < training.steps:
            raise self._early_end(first, step, plan)
        self.snapshots.export(step, self.reporter.last)

    def _look_ahead(self, done: int) -> None:
        self._next = self._vote() if done < self.job.training.steps else StepPlan()
        for chunk in self._next.batch.chunks if self._next.batch else ():
            _ = chunk.packed.plan  # cached

    def _vote(self) -> StepPlan:
        """Waits until every rank has its next batch, or one of them cannot or should not go on."""
        batch, waited = None, 0.0
        while True:
            started = time.monotonic()
            stopping = self.stop.is_made()
            batch = batch or (None if stopping or self.stream.failure else self.stream.poll())
            waited += (now := time.monotonic()) - started
            chunks = batch.chunks if batch else []
            ready, tokens, masked, stops, failures, save = self.ranks.totals(
                batch is not None,
                sum(len(chunk.packed.ids) for chunk in chunks),
                sum(len(chunk.targets) for chunk in chunks),
                self.stop.is_made(),
                self.stream.failure is not None,
                now - self._saved > SECONDS_BETWEEN_CHECKPOINTS,
            )
            if stops or failures:
                return StepPlan(stop_requested=stops > 0)
            if ready == self.ranks.count:
                return StepPlan(batch, tokens, masked, save_due=save > 0, waited=waited)

    def _early_end(self, first: int, step: int, plan: StepPlan) -> JobError:
        state = f"step {step} is saved" if step > first else "no step was made"
        advice = f"{state}; run the same command to continue"
        if plan.stop_requested:
            return (Stopped if step > first else JobError)(f"stopped on request: {advice}")
        failure = next(filter(None, self.ranks.gather(self.stream.failure)))
        return JobError(f"{failure}: {advice}")
