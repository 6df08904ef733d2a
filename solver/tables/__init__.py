"""Readers of users' input tables."""
