"""Elastic moduli, from the elastic tensor C in Voigt notation.

The components are xx, yy, xy in 2D, and xx, yy, zz, yz, xz, xy in 3D. Shear strains are engineering strains,
so that the stress is C @ strain.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats

VOIGT_PAIRS = {2: ((0, 0), (1, 1), (0, 1)), 3: ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))}
ZERO_MODULUS = 1e-8  # relative to the largest eigenvalue of C


class Moduli(NamedTuple):
    """The linear elasticity of a periodic network. Moduli and stresses are forces per length^(d - 1)."""

    elastic_tensor: Floats  # d(stress)/d(strain), in Voigt notation
    bulk_modulus: float  # under a uniform expansion
    shear_modulus: float  # the mean over all pure shears
    poisson_ratio: float  # -e_yy / e_xx under a uniaxial stress along x; NaN if the network cannot bear it
    stress: Floats  # the prestress, as a matrix; positive in tension

    @classmethod
    def from_tensor(cls, tensor: Floats, stress: Floats) -> "Moduli":
        """Derive the scalar moduli from the elastic `tensor`."""
        dimension = len(stress)
        bulk, shear = (
            compute_modulus(tensor, build_strains(dimension))
            for build_strains in (build_bulk_strains, build_shear_strains)
        )
        load = np.eye(len(tensor))[0]
        strain = np.linalg.pinv(tensor, rtol=ZERO_MODULUS) @ load
        poisson_ratio = -strain[1] / strain[0] if np.allclose(tensor @ strain, load, atol=1e-5) else np.nan
        return cls(tensor, bulk, shear, float(poisson_ratio), stress)


def build_unit_strains(dimension: int) -> Floats:
    """Return the symmetric strain matrix of each Voigt component, with the axes (component, row, column)."""
    axes = np.eye(dimension)
    halves = np.array([np.outer(axes[row], axes[column]) / 2 for row, column in VOIGT_PAIRS[dimension]])
    return halves + halves.transpose(0, 2, 1)


def convert_to_strain_matrix(strain: Floats, dimension: int) -> Floats:
    """Return the symmetric matrix of a Voigt `strain`."""
    return np.tensordot(strain, build_unit_strains(dimension), 1)


def compute_dyads(vectors: Floats) -> Floats:
    """Return the Voigt stress n n' for each row n of `vectors`. Times a strain e, it gives n' e n."""
    rows, columns = np.transpose(VOIGT_PAIRS[vectors.shape[1]])
    return vectors[:, rows] * vectors[:, columns]


def build_bulk_strains(dimension: int) -> Floats:
    """Return the strain f, as one row, for which the bulk modulus is f' C f."""
    return compute_dyads(np.eye(dimension)).sum(axis=0, keepdims=True) / dimension


def build_shear_strains(dimension: int) -> Floats:
    """Return orthogonal pure shears f, as rows, for which the mean shear modulus is the sum of f' C f."""
    strains = np.eye(len(VOIGT_PAIRS[dimension]))[1:]
    strains[0, :2] = 0.5, -0.5
    if dimension == 3:
        strains[1, :3] = np.array([1, 1, -2]) / 12**0.5
    return strains / len(strains) ** 0.5


def compute_modulus(tensor: Floats, strains: Floats) -> float:
    """Return the sum of f' C f over the rows f of `strains`."""
    return float(((strains @ tensor) * strains).sum())
