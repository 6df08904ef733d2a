"""The parts of the plate test: cutting a slab, its boundary conditions, and its bulk moduli."""
