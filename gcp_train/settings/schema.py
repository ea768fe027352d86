"""Every setting, with its default and its meaning. A field's dotted name is its flag."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from gcp_train.settings.heads import OPTIONS, default_lr_factor, head_name, head_options

Share = Annotated[float, Field(ge=0, le=1)]
AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class DatasetSettings(Section):
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Validate on this share of each training class instead of the validation split."""


class ModelSettings(Section):
    pretrained: bool = True
    """Start the backbone from timm's weights."""
    weights: UserPath | None = None
    """Start from this run or file of weights, in place of the download."""
    last_stride: Annotated[int, Field(ge=1, le=2)] = 2
    """1 keeps the last stage at the resolution of the one before."""
    channels: Annotated[int, Field(ge=2, le=2048)] = 256
    """Channels after the 1×1 reduction: the size of the covariance."""
    freeze_batch_norm: bool = False
    """Normalize with the stored statistics instead of the batch's."""


class AugmentSettings(Section):
    crop_area: Annotated[float, Field(gt=0, le=1)] = 0.08
    """Smallest share of the image that a training crop covers."""
    flip: bool = True
    """Mirror half of the training images."""
    operations: Annotated[int, Field(ge=0, le=8)] = 2
    """RandAugment operations per image; 0 turns it off."""
    magnitude: Annotated[int, Field(ge=0, le=30)] = 9
    """RandAugment strength, out of 30."""
    mixup: NonNegativeFloat = 0.2
    """Mixup's α; 0 turns it off."""
    cutmix: NonNegativeFloat = 1.0
    """CutMix's α; 0 turns it off."""
    label_smoothing: Share = 0.0
    """Share of each target that is spread over all classes."""
    validation_crop: Annotated[float, Field(gt=0, le=1)] = 0.875
    """Share of the shorter side that validation's centre crop keeps."""


class OptimizerSettings(Section):
    name: Annotated[Literal["adamw", "sgd"], AnyCase] = "adamw"
    """adamw, or sgd with momentum 0.9."""
    weight_decay: NonNegativeFloat = 1e-4
    """Applies to weights, not to biases and normalization scales."""
    head_lr_factor: PositiveFloat | None = None
    """New layers learn at this multiple of the backbone's rate. By default, the head's own."""
    clip: PositiveFloat | None = None
    """Largest norm of the whole gradient."""
    ema: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Validate and keep a moving average of the weights, with this decay per step."""


class ScheduleSettings(Section):
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """Share of the steps over which the rate rises, before the cosine decay."""
    frozen_epochs: NonNegativeInt = 0
    """Train only the new layers for this many epochs first."""
    start_size: Annotated[int, Field(ge=32)] | None = None
    """Progressive resizing: train at this image size first, and grow to image_size."""


class NumericsSettings(Section):
    precision: Annotated[Literal["auto", "bf16", "fp16", "fp32"], AnyCase] = "auto"
    """auto is bf16 where the hardware has it, else fp16 on a GPU and fp32 on a CPU."""


class ExecutionSettings(Section):
    workers: NonNegativeInt | None = None
    """Loader threads or processes per rank. By default, from the rank's share of the cores."""
    accumulate: PositiveInt = 1
    """Pass each batch through the model in this many parts, to save memory."""
    compile: bool = False
    """Compile the model with torch.compile, and replay it as CUDA graphs on a GPU."""
    deterministic: bool = False
    """Use only deterministic GPU kernels, so that a resume is bit-identical there too."""
    checkpoint_minutes: PositiveFloat = 15
    """Save this often, besides at the end of each epoch."""
    hang_minutes: PositiveFloat = 10
    """End the job when a rank has made no progress for this long."""
    retries: NonNegativeInt = 3
    """Restart a submitted run this many times after a dead or hung rank."""


_head_fields: dict[str, Any] = {
    name: (kind | None, Field(None, description=meaning))
    for name, (kind, meaning) in OPTIONS.items()
    if name != "degree"
}
HeadSettings: Any = create_model("HeadSettings", __base__=Section, **_head_fields)

# How and where a run executes. These may change between submissions; the rest identify the run.
EXECUTION = {"data", "out", "gpus", "processes", "device", "execution"}


class Settings(Section):
    data: UserPath | None = None
    """A prepared folder, or images in a known layout."""
    out: UserPath | None = None
    """The folder for the results."""
    normalizer: Annotated[str, AfterValidator(head_name)] = "legendre"
    """The head: a name, or MODULE:NAME for your own."""
    degree: int | None = None
    """Degree of a polynomial head; 8 by default."""
    backbone: str = "resnet50.tv_in1k"
    """Any timm model, as NAME or NAME.WEIGHT_TAG."""
    image_size: Annotated[int, Field(ge=16, le=2048)] = 256
    """Side of the square crops, in pixels."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 30
    """Passes over the training set."""
    batch_size: Annotated[int, Field(ge=2, le=1 << 20)] = 32
    """Images per update, over all ranks together."""
    lr: PositiveFloat = 1e-4
    """The backbone's peak learning rate."""
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
    """Decides the new weights, the order of the images and their augmentation."""
    gpus: PositiveInt | None = None
    """GPUs per run, one rank on each; 1 by default."""
    processes: Annotated[int, Field(ge=1, le=4096)] | None = None
    """CPU ranks per run, instead of GPUs."""
    device: Annotated[Literal["auto", "cuda", "cpu"], AnyCase] = "auto"
    """auto is cuda with --gpus, cpu with --processes, and otherwise a GPU if there is one."""

    head: HeadSettings = HeadSettings()
    model: ModelSettings = ModelSettings()
    dataset: DatasetSettings = DatasetSettings()
    augment: AugmentSettings = AugmentSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    numerics: NumericsSettings = NumericsSettings()
    execution: ExecutionSettings = ExecutionSettings()

    @property
    def head_options(self) -> dict[str, Any]:
        """The options that the chosen head reads, with its defaults filled in."""
        return head_options(self.normalizer, {"degree": self.degree, **dict(self.head)})

    @property
    def head_lr_factor(self) -> float:
        return self.optimizer.head_lr_factor or default_lr_factor(self.normalizer)

    @property
    def ranks(self) -> int:
        return self.gpus or self.processes or 1

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        _ = self.head_options
        if self.processes and (self.gpus or self.device == "cuda"):
            raise ValueError("--processes means CPU ranks. Give either it or --gpus.")
        if (self.schedule.start_size or 0) > self.image_size:
            raise ValueError("schedule.start_size is above image_size. Lower it.")
        if self.schedule.frozen_epochs > self.epochs:
            raise ValueError("schedule.frozen_epochs is above epochs. Lower it.")
        return self
