from .parameters import ModelParameters as ModelParameters
