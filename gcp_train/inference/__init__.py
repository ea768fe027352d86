"""What a finished run is for: scoring data, classifying images, and exporting the model."""
