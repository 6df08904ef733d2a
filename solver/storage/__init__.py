"""Journals, checkpoints, the result file and exports. This package handles arrays and imports no physics."""
