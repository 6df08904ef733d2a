"""Fitting the growth model to measured steady states."""
