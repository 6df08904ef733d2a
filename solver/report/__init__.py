"""Figures and the HTML report, made from a result file alone."""
