"""The iterative solver of the 3D plate test, which runs on a group of MPI ranks in linear time and memory.

Each contact spring k is split into two half springs 2k, with one contact dof w between them. For fixed w the
frame separates into trees of branched filaments, which factorise without fill. Conjugate gradients then solve
the Schur complement for w.
"""
