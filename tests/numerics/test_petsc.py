import numpy as np
import pytest
from scipy.sparse import diags_array, eye_array, kronsum

from solver import RunError
from solver.numerics.petsc import MIN_CHOLMOD_SIZE, create_product_operator, factorise_cholesky


def build_laplacian(side):
    laplacian_1d = diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return kronsum(laplacian_1d, laplacian_1d, format="csr")


@pytest.mark.parametrize("side", [10, int(MIN_CHOLMOD_SIZE**0.5) + 1])
class TestBuiltinAndCholmodFactors:
    @pytest.mark.parametrize("scale", [1, 1e-30])
    def test_solve_inverts_the_product(self, side, scale):
        matrix, vector = scale * build_laplacian(side), np.random.default_rng(0).random(side**2)
        with factorise_cholesky(matrix) as solve, create_product_operator(matrix) as multiply:
            np.testing.assert_allclose(multiply(vector) / scale, matrix @ vector / scale, atol=1e-12)
            np.testing.assert_allclose(solve(multiply(vector)), vector, atol=1e-9)
            assert (
                solve(vector).dtype == multiply(vector).dtype == float
            )  # also with a complex build of PETSc

    def test_indefinite_matrix_is_rejected(self, side):
        matrix = build_laplacian(side) - 1.1 * eye_array(side**2, format="csr")
        with pytest.raises(RunError, match="not positive definite"), factorise_cholesky(matrix):
            pass
