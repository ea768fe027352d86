"""Matrix functions and their gradients."""
