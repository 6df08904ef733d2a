"""Observers, which record results during training or, in the case of turnover, modify the network."""

from solver.learning.observers.alignment import Alignment
from solver.learning.observers.base import Observer
from solver.learning.observers.energy import Energy
from solver.learning.observers.snapshots import Snapshots
from solver.learning.observers.spectrum import Spectrum
from solver.learning.observers.trace import Trace
from solver.learning.observers.turnover import Turnover
from solver.learning.observers.work import Work

OBSERVERS: tuple[type[Observer], ...] = (Turnover, Work, Trace, Snapshots, Alignment, Energy, Spectrum)
