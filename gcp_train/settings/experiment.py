"""What identifies a run: the settings that shape its result, and the content of its inputs."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from gcp_train.settings.documents import dotted
from gcp_train.settings.schema import EXECUTION, Settings


def run_config(settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `config.yaml`. Head options appear only if the head reads them.

    `inputs` has `data_name`, `data_fingerprint`, `train_images`, `validation_images`, `classes`
    (their number) and `weights_sha256`.
    """
    options = to_jsonable_python(settings.head_options)
    head = {"degree": options.pop("degree", None), "head": options}
    config = {**settings.model_dump(mode="json"), **head, "inputs": dict(inputs)}
    config["optimizer"]["head_lr_factor"] = settings.head_lr_factor
    return config


def experiment(config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a run's config that identifies it, by dotted name."""
    apart = {*EXECUTION, "format", "inputs"}
    named = dict(dotted({key: value for key, value in config.items() if key not in apart}))
    # Files count by their content, so that they may move.
    named["model.weights"] = config["inputs"]["weights_sha256"]
    named["data"] = config["inputs"]["data_fingerprint"]
    return named


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """How the experiments of two configs differ, in words."""
    before, after = experiment(old), experiment(new)
    return [
        f"{name} was {before.get(name)} and is now {after.get(name)}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]
