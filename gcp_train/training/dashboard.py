"""What TensorBoard shows."""

from typing import Any

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from gcp_train.settings.experiment import experiment
from gcp_train.training.run import Run

_VALIDATION = {
    "validation/top1": "top1",
    "validation/top5": "top5",
    "validation/loss": "validation_loss",
}


class Dashboard:
    """An update is drawn at the step before it, a validation at the step after the last update.

    All that a run which resumes at `step` will draw again thus lies at `step` or later.
    """

    def __init__(self, run: Run, step: int) -> None:
        self._writer = SummaryWriter(str(run.folder.path / "tensorboard"), purge_step=step)
        if step == 0:
            values = {
                name: value if isinstance(value, int | float) else str(value)
                for name, value in experiment(run.config()).items()
            }
            for summary in hparams(values, dict.fromkeys(_VALIDATION, 0.0)):
                self._writer._get_file_writer().add_summary(summary)

    def training(self, step: int, **values: float) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"train/{name}", value, step)

    def validation(self, record: dict[str, Any], spectrum: Tensor | None) -> None:
        for tag, name in _VALIDATION.items():
            self._writer.add_scalar(tag, record[name], record["step"])
        if spectrum is not None:
            logs = spectrum.clamp(min=1e-9).log10()
            self._writer.add_histogram("covariance/log10_spectrum", logs, record["step"])

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
