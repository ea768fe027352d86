"""Matrix functions of covariances, with hand-written gradients."""

from gcp_train.normalizers.engine import create_normalizer, normalize, pool

__all__ = ["create_normalizer", "normalize", "pool"]
