"""Expansion of a study into runs, each with an identity hash and its upstream runs."""
