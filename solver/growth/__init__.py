"""Branched actin that grows against a loaded barrier. `solver.growth.simulation.grow` grows one network."""
