"""The corotational beam element, for 2D and 3D.

An element of rest length L has the chord c, and the rotations Ra and Rb at its ends, which take its rest
direction to the end tangents ta and tb. With s the part of ta + tb normal to the chord, and phi the rotation
vector from Ra to Rb, split into its parts along and normal to ta, the energy U (force um) is

    2 U = AE L eps^2 + (3 EI |s|^2 + EI |phi_normal|^2 + GJ phi_axial^2) / L
    eps = |c| / L - 1 + |s|^2 / 40 + |phi_normal|^2 / 24

The last two terms of the axial strain eps are the length that the bent centre line gains over its chord.
The eight strains are eps, s, phi_normal and phi_axial. They depend on nine coordinates: the changes of c, and
small rotations of the two ends. A 2D element uses four of them.
"""

import math
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.mechanics.large_strain.vectors import (
    Quaternion,
    Vector,
    add_scaled,
    compute_cross,
    compute_dot,
    compute_relative_rotation,
    multiply_quaternions,
    read_quaternion,
    read_vector,
    rotate_vector,
    scale_vector,
)
from solver.numerics.jit import kernel

STRAIN_COUNT = 8
_DIFFERENCE_STEP = 1e-7  # in radians, or relative to the element's length


class BeamElements(NamedTuple):
    """The rest state of the elements. A branch is an element whose ends share their translation."""

    nodes: Integers  # (element, 2)
    direction: Floats  # (element, 3), the unit vector from the first node to the second
    length: Floats  # (element), um
    stiffness: Floats  # (element, strain), force um: 2 U is the sum of stiffness strain^2


@kernel
def _get_unit_vector(coordinate: int, first: int) -> Vector:
    """Return the unit vector of `coordinate` among the three that start at `first`, or else zero."""
    return 1.0 * (coordinate == first), 1.0 * (coordinate == first + 1), 1.0 * (coordinate == first + 2)


@kernel
def _evaluate_element(
    chord: Vector,
    rotation_a: Quaternion,
    rotation_b: Quaternion,
    direction: Vector,
    length: float,
    coordinates: Integers,
    strains: Floats,
    jacobian: Floats,
) -> None:
    """Fill `strains`, and the rows of `jacobian` with their derivatives along each of `coordinates`."""
    chord_length = math.sqrt(compute_dot(chord, chord))
    axis = scale_vector(1 / chord_length, chord)
    tangent_a = rotate_vector(rotation_a, direction)
    tangent_sum = add_scaled(tangent_a, 1.0, rotate_vector(rotation_b, direction))
    tangent_b = add_scaled(tangent_sum, -1.0, tangent_a)
    projection = compute_dot(axis, tangent_sum)
    sway = add_scaled(tangent_sum, -projection, axis)
    phi, gamma = compute_relative_rotation(rotation_a, rotation_b)
    twist = compute_dot(phi, tangent_a)
    bend = add_scaled(phi, -twist, tangent_a)
    strains[0] = chord_length / length - 1 + compute_dot(sway, sway) / 40 + compute_dot(bend, bend) / 24
    strains[1], strains[2], strains[3] = sway
    strains[4], strains[5], strains[6] = bend
    strains[7] = twist

    for row in range(len(coordinates)):
        d_chord = _get_unit_vector(coordinates[row], 0)
        spin_a = _get_unit_vector(coordinates[row], 3)
        spin_b = _get_unit_vector(coordinates[row], 6)
        d_length = compute_dot(axis, d_chord)
        d_axis = scale_vector(1 / chord_length, add_scaled(d_chord, -d_length, axis))
        d_tangent_a = compute_cross(spin_a, tangent_a)
        d_sum = add_scaled(d_tangent_a, 1.0, compute_cross(spin_b, tangent_b))
        d_projection = compute_dot(axis, d_sum) + compute_dot(d_axis, tangent_sum)
        d_sway = add_scaled(add_scaled(d_sum, -d_projection, axis), -projection, d_axis)
        relative_spin = add_scaled(spin_b, -1.0, spin_a)
        d_phi = add_scaled(relative_spin, -0.5, compute_cross(phi, add_scaled(spin_a, 1.0, spin_b)))
        d_phi = add_scaled(d_phi, gamma, compute_cross(phi, compute_cross(phi, relative_spin)))
        d_twist = compute_dot(d_phi, tangent_a) + compute_dot(phi, d_tangent_a)
        d_bend = add_scaled(add_scaled(d_phi, -d_twist, tangent_a), -twist, d_tangent_a)
        jacobian[row, 0] = d_length / length + compute_dot(sway, d_sway) / 20 + compute_dot(bend, d_bend) / 12
        jacobian[row, 1], jacobian[row, 2], jacobian[row, 3] = d_sway
        jacobian[row, 4], jacobian[row, 5], jacobian[row, 6] = d_bend
        jacobian[row, 7] = d_twist


@kernel
def _read_element(
    elements: BeamElements, element: int, translation: Floats, rotation: Floats
) -> tuple[Vector, Quaternion, Quaternion, Vector, float]:
    """Return the first five arguments of `_evaluate_element`."""
    node_a, node_b = elements.nodes[element, 0], elements.nodes[element, 1]
    direction, length = read_vector(elements.direction, element), elements.length[element]
    relative = add_scaled(read_vector(translation, node_b), -1.0, read_vector(translation, node_a))
    chord = add_scaled(relative, length, direction)
    return chord, read_quaternion(rotation, node_a), read_quaternion(rotation, node_b), direction, length


@kernel
def compute_strains(elements: BeamElements, translation: Floats, rotation: Floats) -> Floats:
    """Return the (element, strain) strains for the nodes' translations (um) and quaternions."""
    strains = np.empty((len(elements.length), STRAIN_COUNT))
    no_coordinates, no_jacobian = np.empty(0, np.int64), np.empty((0, STRAIN_COUNT))
    for element in range(len(strains)):
        geometry = _read_element(elements, element, translation, rotation)
        _evaluate_element(*geometry, no_coordinates, strains[element], no_jacobian)
    return strains


@kernel
def _rotate_slightly(rotation: Quaternion, spin: Vector) -> Quaternion:
    return multiply_quaternions((1.0, scale_vector(_DIFFERENCE_STEP / 2, spin)), rotation)


@kernel
def linearise_elements(
    elements: BeamElements, translation: Floats, rotation: Floats, coordinates: Integers, stresses: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the gradients of U and of the strains, the Hessian of U, and a convex approximation of it.

    All are with respect to an element's `coordinates`. With the strains e and their stiffnesses k,

        Hessian = sum of k grad(e) grad(e)' + sum of k e hess(e)

    The second, geometric term comes from differences of the exact gradients. In it `stresses` (force um)
    replace k e, which the second-order error of a step would dominate along a stiff direction.
    The convex approximation keeps only the stiffening of a chord under tension.
    """
    element_count, size = len(elements.length), len(coordinates)
    gradient, jacobians = np.zeros((element_count, size)), np.empty((element_count, size, STRAIN_COUNT))
    hessian, convex_hessian = np.zeros((element_count, size, size)), np.empty((element_count, size, size))
    strains, shifted_jacobian = np.empty(STRAIN_COUNT), np.empty((size, STRAIN_COUNT))
    for element in range(element_count):
        chord, rotation_a, rotation_b, direction, length = _read_element(
            elements, element, translation, rotation
        )
        jacobian, stiffness, stress = jacobians[element], elements.stiffness[element], stresses[element]
        _evaluate_element(chord, rotation_a, rotation_b, direction, length, coordinates, strains, jacobian)
        for row in range(size):
            for strain in range(STRAIN_COUNT):
                gradient[element, row] += jacobian[row, strain] * stiffness[strain] * strains[strain]

        for column in range(size):
            coordinate = coordinates[column]
            step = _DIFFERENCE_STEP * length if coordinate < 3 else _DIFFERENCE_STEP
            _evaluate_element(
                add_scaled(chord, step, _get_unit_vector(coordinate, 0)),
                _rotate_slightly(rotation_a, _get_unit_vector(coordinate, 3)),
                _rotate_slightly(rotation_b, _get_unit_vector(coordinate, 6)),
                direction,
                length,
                coordinates,
                strains,
                shifted_jacobian,
            )
            for row in range(size):
                material, geometric = 0.0, 0.0
                for strain in range(STRAIN_COUNT):
                    material += jacobian[row, strain] * stiffness[strain] * jacobian[column, strain]
                    geometric += (shifted_jacobian[row, strain] - jacobian[row, strain]) * stress[strain]
                hessian[element, row, column] += material + geometric / (2 * step)
                hessian[element, column, row] += geometric / (2 * step)
                if coordinate < 3 and coordinates[row] < 3:
                    alignment = chord[coordinate] * chord[coordinates[row]] / compute_dot(chord, chord)
                    material += max(stress[0], 0.0) * ((row == column) - alignment) / length**2
                convex_hessian[element, row, column] = material
    return gradient, jacobians, hessian, convex_hessian
