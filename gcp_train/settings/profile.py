"""The cluster profile: what a user states once about their cluster."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from gcp_train.errors import InputError
from gcp_train.settings import documents
from gcp_train.settings.schema import AnyCase, Section, UserPath


def minutes(time: Any) -> int:
    """A time in one of SLURM's forms: M, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", str(time))
    if not match:
        raise ValueError(f"time cannot be {time!r}. Give minutes, H:MM:SS or D-HH:MM:SS.")
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] or match[4]:
        return (days * 24 + first) * 60 + second + (third > 0)
    if match[3]:
        raise ValueError(f"SLURM reads time {time} as minutes and seconds. Give H:MM:SS.")
    return first


Word = Annotated[str, Field(pattern=r"^\S+$")]
Lines = BeforeValidator(lambda text: text.splitlines() if isinstance(text, str) else text or ())


class Container(Section):
    image: str | None = None
    runtime: Annotated[Literal["apptainer", "pyxis"], AnyCase] = "apptainer"
    mounts: Annotated[tuple[UserPath, ...], Lines] = ()


class Profile(Section):
    """`configs/clusters/default.yaml` explains each field."""

    partition: Word | None = None
    report_partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    time: Annotated[PositiveInt, BeforeValidator(minutes)] | None = None
    gpu_type: Word | None = None
    gpus_per_node: PositiveInt | None = None
    cpus_per_rank: PositiveInt | None = None
    memory_gb_per_rank: PositiveInt | None = None
    setup: Annotated[tuple[str, ...], Lines] = ()
    data_root: UserPath = Path("data")
    stage_to: str | None = None
    container: Container = Container()


def read_profile(name: str = "default") -> Profile:
    path = documents.find("clusters", name)
    values = documents.read(path, may_be_empty=True)
    documents.check_names(Profile, values, path)
    try:
        return documents.build(Profile, values)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
