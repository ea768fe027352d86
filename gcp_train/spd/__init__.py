"""Cholesky geometries, SPD classifiers and layers."""

from gcp_train.spd.classifier import METRICS, Classifier
from gcp_train.spd.layers import GyroBlock, ResidualBlock, SPDNetBlock
from gcp_train.spd.manifold import Geometry, geometry

__all__ = [
    "METRICS",
    "Classifier",
    "Geometry",
    "GyroBlock",
    "ResidualBlock",
    "SPDNetBlock",
    "geometry",
]
