"""Vectors and unit quaternions as tuples, which kernels keep in registers."""

import math

from solver.core.arrays import Floats
from solver.numerics.jit import kernel

Vector = tuple[float, float, float]
Quaternion = tuple[float, Vector]  # cos(angle / 2), and the axis times sin(angle / 2)


@kernel
def read_vector(array: Floats, row: int) -> Vector:
    """Return the first three columns of a row of `array`."""
    return array[row, 0], array[row, 1], array[row, 2]


@kernel
def add_scaled(a: Vector, factor: float, b: Vector) -> Vector:
    """Return a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def scale_vector(factor: float, a: Vector) -> Vector:
    """Return factor a."""
    return factor * a[0], factor * a[1], factor * a[2]


@kernel
def compute_dot(a: Vector, b: Vector) -> float:
    """Return the dot product of a and b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def compute_cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of a and b."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def read_quaternion(array: Floats, row: int) -> Quaternion:
    """Return a row of `array`, whose last column is the scalar part."""
    return array[row, 3], read_vector(array, row)


@kernel
def multiply_quaternions(p: Quaternion, q: Quaternion) -> Quaternion:
    """Return the rotation q followed by the rotation p."""
    axis = add_scaled(add_scaled(compute_cross(p[1], q[1]), p[0], q[1]), q[0], p[1])
    return p[0] * q[0] - compute_dot(p[1], q[1]), axis


@kernel
def rotate_vector(q: Quaternion, a: Vector) -> Vector:
    """Return a rotated by q."""
    cross = scale_vector(2.0, compute_cross(q[1], a))
    return add_scaled(add_scaled(a, q[0], cross), 1.0, compute_cross(q[1], cross))


@kernel
def compute_relative_rotation(p: Quaternion, q: Quaternion) -> tuple[Vector, float]:
    """Return the rotation vector phi that takes p to q, and gamma of its inverse Jacobian.

    If q rotates by a small w, phi changes by w - phi x w / 2 + gamma phi x (phi x w), where
    gamma = (1 - (|phi| / 2) cot(|phi| / 2)) / |phi|^2.
    """
    cosine, axis = multiply_quaternions(q, (p[0], scale_vector(-1.0, p[1])))
    sine = math.sqrt(compute_dot(axis, axis))
    if sine < 1e-4:
        return scale_vector(2 + sine**2 / 3, axis), 1 / 12
    angle = 2 * math.atan2(sine, cosine)
    return scale_vector(angle / sine, axis), (1 - angle * cosine / (2 * sine)) / angle**2


@kernel
def compose_rotations(increments: Floats, quaternions: Floats) -> Floats:
    """Return each of `quaternions` followed by the rotation vector (rad) in that row of `increments`."""
    composed = quaternions.copy()
    for node in range(len(quaternions)):
        increment = read_vector(increments, node)
        angle = math.sqrt(compute_dot(increment, increment))
        if angle > 0:
            rotation = math.cos(angle / 2), scale_vector(math.sin(angle / 2) / angle, increment)
            cosine, axis = multiply_quaternions(rotation, read_quaternion(quaternions, node))
            composed[node] = axis[0], axis[1], axis[2], cosine
    return composed
