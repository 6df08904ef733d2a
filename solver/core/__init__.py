"""The interfaces that all simulations share: array types, state, random streams and heartbeats."""
