"""Arguments and printing: one module per command, with `add_arguments` and `run`."""
