"""PETSc objects on the communicator of a rank group."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from solver.core.arrays import Floats
from solver.core.rank_group import RankGroup
from solver.numerics.petsc import get_petsc_communicator, import_petsc


class DistributedObjects(ExitStack):
    """A context that creates distributed PETSc objects, and destroys them in the same order on all ranks.

    Every method is collective on `group`.
    """

    def __init__(self, group: RankGroup) -> None:
        super().__init__()
        self.group, self.petsc, self.communicator = group, import_petsc(), get_petsc_communicator(group)

    def register(self, petsc_object: Any) -> Any:
        """Return `petsc_object`, which is destroyed when the context exits."""
        self.callback(petsc_object.destroy)
        return petsc_object

    def create_matrix(self, local_rows: csr_array, local_column_count: int | None = None) -> Any:
        """Return the AIJ matrix with this rank's `local_rows`, whose column indices are global."""
        local_rows.sum_duplicates()
        index_type = self.petsc.IntType
        arrays = (
            local_rows.indptr.astype(index_type),
            local_rows.indices.astype(index_type),
            local_rows.data,
        )
        size = ((local_rows.shape[0], None), (local_column_count, local_rows.shape[1]))
        return self.register(self.petsc.Mat().createAIJ(size, csr=arrays, comm=self.communicator))

    def sum_over_ranks(self, local_values: ArrayLike) -> Floats:
        """Return, on every rank, the elementwise sum of `local_values` over the ranks."""
        values = np.asarray(local_values, float)
        with ExitStack() as cleanup:
            total = self.petsc.Vec().createMPI(values.size, comm=self.communicator)
            cleanup.callback(total.destroy)
            total.setValues(np.arange(values.size, dtype=self.petsc.IntType), values.ravel(), addv=True)
            total.assemble()
            scatter, copy = self.petsc.Scatter.toAll(total)
            cleanup.callback(scatter.destroy)
            cleanup.callback(copy.destroy)
            scatter.scatter(total, copy)
            return get_local_values(copy).reshape(values.shape)


def get_local_values(vector: Any) -> Floats:
    """Return a copy of this rank's entries of a PETSc vector, as real numbers even if PETSc is complex."""
    return np.array(vector.array_r.real)
