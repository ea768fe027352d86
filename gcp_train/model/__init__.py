"""Covariance pooling, backbones and the assembled network."""
