# Only what pip cannot give. Everything else is in pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - mpich
  - mpi4py>=4.1
  - petsc=*=real*
  - petsc4py>=3.22
  # Without this pin the solver picks a reference LAPACK, and SciPy runs 2 to 6 times slower.
  - libblas=*=*openblas
