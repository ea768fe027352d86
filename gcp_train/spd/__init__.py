"""Cholesky geometries, SPD classifiers and layers."""
