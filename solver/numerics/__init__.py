"""Compilation, CVODE, PETSc and the block LDL^T factorisation."""
