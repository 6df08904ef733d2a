"""The state of a spring network during training."""
