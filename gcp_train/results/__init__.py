"""The run folder and reports. Nothing here imports torch."""
