"""Feedback control: `training.train` trains a controller, and `layers.grow_layers` applies it."""
