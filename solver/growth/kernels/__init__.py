"""Building blocks of the compiled growth kernels that the 2D and 3D models share."""
