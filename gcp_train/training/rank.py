"""One rank's whole life: join the others, claim the folder, train, and record how it ended."""

import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import torch

from gcp_train.data.loading import open_loader
from gcp_train.errors import InputError
from gcp_train.files import locked
from gcp_train.model.network import create_model
from gcp_train.model.saved import save_model
from gcp_train.results import rank_logs
from gcp_train.training import environment, faults, hardware
from gcp_train.training.checkpoints import Checkpoints
from gcp_train.training.group import Group, join
from gcp_train.training.learner import Learner
from gcp_train.training.loop import Loop
from gcp_train.training.monitor import Monitor
from gcp_train.training.outcome import Outcome
from gcp_train.training.place import Place
from gcp_train.training.requests import Requests
from gcp_train.training.run import Run
from gcp_train.training.signals import Signals
from gcp_train.training.tally import Tally
from gcp_train.training.watchdog import Watchdog

log = logging.getLogger(__name__)


def train_rank(run: Run, place: Place, signals: Signals) -> Outcome:
    """Train or resume. It raises only until the folder is its own, and logs later faults."""
    group = join(place, hardware.set_up(run.settings, place))
    torch.manual_seed(run.settings.seed)
    network = create_model(**run.model_arguments())
    with ExitStack() as held:
        outcome = group.from_leader(lambda: _claim(run, place, group, held))
        if outcome is None:
            log_file = held.enter_context(_logging_to(run, group))
            watchdog = held.enter_context(
                Watchdog(run.settings.execution.hang_minutes * 60, log_file)
            )
            where = f"{socket.gethostname()} ({group.device})"
            log.info("%s rank %d of %d on %s.", rank_logs.STARTED, group.rank, group.ranks, where)
            if run.settings.model.weights:
                log.info("From %s: %s", run.settings.model.weights, network.origin)
            try:
                learner = Learner(network, run.settings, group)
                outcome = _train(run, place, group, learner, signals, watchdog)
            except Exception as error:
                return _record_failure(error, run, group)
    group.leave()
    return outcome


def _claim(run: Run, place: Place, group: Group, held: ExitStack) -> Outcome | None:
    """Take the run folder. Returns the outcome if the run has one already."""
    folder = run.folder
    run.check_folder()
    refusal = f"Another job is training in {folder.path}. Wait for it, or `gcp-train cancel` it."
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        held.enter_context(locked(folder.lock, refusal))
        run.check_folder()  # again, since another job may have come and gone in the meantime
        status = (folder.read("result") or {}).get("status")
        if status in ("finished", "diverged"):
            return Outcome[status.upper()]
        folder.write_config(run.config())
        dtype = hardware.autocast_dtype(run.settings.numerics.precision, group.device)
        folder.write("environment", environment.describe(place, group.device, dtype))
        folder.remove("result")
        folder.log(0).parent.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(faults.explain(error, run.settings)[1]) from error
    return None


def _train(
    run: Run, place: Place, group: Group, learner: Learner, signals: Signals, watchdog: Watchdog
) -> Outcome:
    settings, folder = run.settings, run.folder
    tally = Tally(group, settings.batch_size)
    with ExitStack() as held:
        checkpoints = held.enter_context(Checkpoints(folder))
        if state := group.from_leader(checkpoints.load):
            learner.load_state_dict(state)
            tally.load_state_dict(state)
            log.info("Resuming at step %d of %d.", tally.step, run.steps)
        del state
        workers = hardware.loader_workers(settings, place, group.device)
        loader = open_loader(run.dataset, settings.augment, group.device, workers)
        requests = Requests(group, signals, settings.execution.checkpoint_minutes * 60)
        monitor = held.enter_context(Monitor(run, tally)) if group.leads else None
        loop = Loop(run, group, loader, learner, tally, checkpoints, requests, watchdog, monitor)
        outcome = loop.fit()
    if outcome is not Outcome.FINISHED:
        log.info("%s at step %d of %d, and saved.", rank_logs.STOPPED, tally.step, run.steps)
        return outcome
    if group.leads:
        _record_result(run, learner, tally)
    log.info("%s.", rank_logs.FINISHED)
    return outcome


def _record_result(run: Run, learner: Learner, tally: Tally) -> None:
    save_model(
        learner.final_network,
        run.folder.model,
        classes=run.dataset.classes,
        validation_crop=run.settings.augment.validation_crop,
    )
    scores = {name: tally.history[-1][name] for name in ("top1", "top5", "images")}
    seconds = sum(epoch["seconds"] for epoch in tally.history)
    run.folder.write("result", {"status": "finished", **scores, "training_seconds": seconds})
    run.folder.previous_checkpoint.unlink(missing_ok=True)


def _record_failure(error: Exception, run: Run, group: Group) -> Outcome:
    outcome, cause = faults.explain(error, run.settings)
    if outcome is Outcome.CRASHED:
        log.debug("The traceback:", exc_info=error)
    if faults.lost_peer(error):
        cause = rank_logs.LOST_PEER
        log.error(cause)
    else:
        cause = " ".join(cause.split())
        log.error("%s %s", rank_logs.FAILED, cause)
    if group.leads:
        status = "diverged" if outcome is Outcome.DIVERGED else "failed"
        with suppress(OSError):  # the disk may be what failed
            run.folder.write("result", {"status": status, "cause": cause})
    if outcome is Outcome.DIVERGED:
        # All ranks diverge together. One that left early would get rank 0 killed unheard.
        group.sum([0])
    return outcome


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Through the current sys.stdout, which the progress bar replaces. Errors are the caller's.
        if record.levelno < logging.ERROR:
            print(record.getMessage(), file=sys.stdout, flush=True)


@contextmanager
def _logging_to(run: Run, group: Group) -> Iterator[IO[str]]:
    file = logging.FileHandler(run.folder.log(group.rank), encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("gcp_train")
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.handlers = [file, _Terminal(logging.INFO)] if group.leads else [file]
    try:
        assert file.stream
        yield file.stream
    finally:
        logger.handlers = []
        with suppress(OSError):
            file.close()
