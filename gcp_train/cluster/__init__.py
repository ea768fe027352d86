"""Sweeps, submission and status."""
