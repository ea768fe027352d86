"""What identifies a run: the settings that shape its result, and the content of its inputs."""

from collections.abc import Iterator, Mapping
from typing import Any

from gcp_train.settings.schema import EXECUTION, Settings


def run_config(settings: Settings, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `config.yaml`. Head options appear only if the head reads them.

    `inputs` has `data_name`, `data_fingerprint`, `train_images`, `validation_images`, `classes`
    (their number) and `weights_sha256`.
    """
    options = settings.head_options
    resolved = {"degree": options.pop("degree", None), "head": options}
    config = settings.model_copy(update={"head": type(settings.head)(**options)})
    dumped = config.model_dump(mode="json")
    dumped["degree"] = resolved["degree"]
    dumped["head"] = {key: dumped["head"][key] for key in options}
    return {**dumped, "inputs": dict(inputs)}


def experiment(config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a run's config that identifies it, by dotted name."""
    apart = {*EXECUTION, "format", "inputs"}
    named = dict(dotted({key: value for key, value in config.items() if key not in apart}))
    # Files count by their content, so that they may move.
    named["model.weights"] = config["inputs"]["weights_sha256"]
    named["data"] = config["inputs"]["data_fingerprint"]
    return named


def dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
