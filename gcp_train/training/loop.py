"""The training loop."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from gcp_train.data.loading import Batch, Loader
from gcp_train.training import schedule
from gcp_train.training.checkpoints import Checkpoints
from gcp_train.training.evaluation import evaluate
from gcp_train.training.group import Group
from gcp_train.training.learner import Learner
from gcp_train.training.monitor import SPECTRUM_IMAGES, Monitor
from gcp_train.training.outcome import DivergenceError, Outcome
from gcp_train.training.requests import Requests
from gcp_train.training.run import Run
from gcp_train.training.tally import Tally
from gcp_train.training.watchdog import Watchdog


@dataclass
class Loop:
    run: Run
    group: Group
    loader: Loader
    learner: Learner
    tally: Tally
    checkpoints: Checkpoints
    requests: Requests
    watchdog: Watchdog
    monitor: Monitor | None  # on rank 0

    def fit(self) -> Outcome:
        for epoch in range(len(self.tally.history), self.run.settings.epochs):
            if self._train(epoch) or self._validate():
                break
        self.checkpoints.wait()
        # Asked after the write, since TERM may have followed USR2 in the meantime.
        ending = self.requests.ending()
        finished = len(self.tally.history) == self.run.settings.epochs
        return Outcome.FINISHED if finished else ending or Outcome.STOPPED

    def _train(self, epoch: int) -> Outcome | None:
        """Take the epoch's remaining steps, or as many as there is time for."""
        run, tally = self.run, self.tally
        first, last = epoch * run.steps_per_epoch, (epoch + 1) * run.steps_per_epoch
        self.learner.begin_epoch(epoch)
        batches = self.loader.training(
            seed=run.settings.seed,
            epoch=epoch,
            image_size=schedule.image_size(run.settings, epoch),
            batch_size=run.settings.batch_size,
            first_step=tally.step - first,
            rank=self.group.rank,
            ranks=self.group.ranks,
        )
        with closing(batches):
            for images, labels in tally.timed(batches):
                rate = run.learning_rate(tally.step)
                tally.count(self.learner.step(images, labels, tally.step, rate))
                self.watchdog.progress()
                request = self.requests.poll()
                # An epoch is saved before its validation, which a signal may then cut short.
                save = request.save or tally.step == last
                recent = tally.settle() if save or tally.step % run.log_every == 0 else None
                if self.monitor:
                    self.monitor.step(recent, rate)
                if save:
                    self._save()
                if request.end:
                    return request.end
        return None

    def _save(self) -> None:
        if any(self.group.sum([not self.learner.is_finite()])):
            raise DivergenceError(f"The weights are not finite by step {self.tally.step}.")
        if self.monitor:
            self.monitor.flush()
            self.checkpoints.save({**self.learner.state_dict(), **self.tally.state_dict()})

    def _validate(self) -> Outcome | None:
        self.learner.begin_validation()
        # The last score is the one reported, which must not depend on half precision's rounding.
        classify = partial(self.learner.logits, exact=self.tally.step == self.run.steps)
        with closing(self._validation_batches()) as batches:
            scores = evaluate(classify, takewhile(self._carry_on, batches), self.group)
        if ending := self.requests.ending():
            return ending
        assert scores.images == self.run.dataset.validation_size, "validation missed images"
        self.tally.close_epoch(scores, self.run.learning_rate(self.tally.step - 1))
        if self.monitor:
            with closing(self._validation_batches()) as batches:
                images, _ = next(batches)
                self.monitor.epoch(self.learner.features(images[:SPECTRUM_IMAGES]))
        return None

    def _validation_batches(self) -> Generator[Batch, None, None]:
        return self.loader.validation(
            image_size=self.run.settings.image_size,
            batch_size=self.learner.pass_size,
            rank=self.group.rank,
            ranks=self.group.ranks,
        )

    def _carry_on(self, batch: Batch) -> bool:
        self.watchdog.progress()
        return not self.requests.signalled
