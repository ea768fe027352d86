"""Cholesky geometries, SPD classifiers and layers."""

from gcp_train.spd.manifold import Geometry, geometry

__all__ = ["Geometry", "geometry"]
