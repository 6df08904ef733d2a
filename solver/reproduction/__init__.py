"""The claims of both papers, evaluated on the results of their presets."""
