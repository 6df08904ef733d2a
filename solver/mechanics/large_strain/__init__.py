"""Frames at large strain: corotational beams, unilateral contacts, and the minimisation of their energy."""
