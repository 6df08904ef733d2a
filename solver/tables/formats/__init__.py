"""Parsers of the files that tracing and simulation programs write, one module for each format."""
