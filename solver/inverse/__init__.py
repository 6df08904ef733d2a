"""Inverse problems of growth: fitting the model to measurements, and designing loads for a material."""
