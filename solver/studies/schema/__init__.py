"""Parsing of studies: stages, parameters, sweeps and presets."""
