"""Image classifiers with global covariance pooling."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the commands of a login node start without torch.
_PUBLIC = {
    "CovariancePooling": "gcp_train.model.pooling",
    "Settings": "gcp_train.settings.schema",
    "create_model": "gcp_train.model.network",
    "from_recipe": "gcp_train.settings.recipes",
    "load_model": "gcp_train.model.saved",
    "normalize": "gcp_train.normalizers",
    "register_normalizer": "gcp_train.settings.heads",
    "train": "gcp_train.training.api",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
