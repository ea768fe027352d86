"""Settings, recipes, and the names of heads. Nothing here imports torch."""
