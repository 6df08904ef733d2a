from .model.laws import gate as gate
from .trained_network import build_trained_network as build_trained_network
from .training import train as train
