"""The rules that convert coordinates to um, from the units that a file states and the parameter `scale`."""

from collections.abc import Sequence

import numpy as np

from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.tables.table import Table
from solver.tables.units import compute_conversion_factor, is_image_unit

Scale = float | tuple[float, ...] | None  # um per unit of the file: for all axes, or for each

# The unit of a format whose files often do not state it, and are seldom in um
UNSTATED_UNIT = "a unit that the file does not state"


def read_coordinate_units(table: Table, names: Sequence[str], scale: Scale) -> dict[str, str]:
    """Return the stated unit of each column in `names`, or "" for a column that has none."""
    units = {name: table.get_unit(name) for name in names}
    if scale is None:
        for name in (name for name, unit in units.items() if not unit):
            table.reject_unassigned_units(name, "um")
    return units


def convert_to_micrometres(
    source_name: str, coordinates: Floats, units: dict[str, str], scale: Scale
) -> Floats:
    """Convert the columns of `coordinates`, whose names and stated units are in `units`.

    A column's name begins with its axis. `scale` replaces the stated units. A constant z is dropped, so that
    a flat tracing is 2D.
    """
    is_z = np.array([name.startswith("z") for name in units])
    z_columns = np.flatnonzero(is_z)
    if is_z.any() and all((coordinates[:, z] == coordinates[0, z_columns[0]]).all() for z in z_columns):
        coordinates = coordinates[:, ~is_z]
        units = {name: unit for name, unit in units.items() if not name.startswith("z")}
    if scale is None:
        factors = _compute_unit_factors(source_name, units)
    else:
        factors = _expand_scale(source_name, units, scale)
    with np.errstate(over="ignore"):
        converted = np.multiply(coordinates, factors, order="C")
    if not -1e100 < converted.min() <= converted.max() < 1e100:
        raise StudyError(f"{source_name}: a coordinate of {np.abs(converted).max():g} um is out of range.")
    return converted


def read_shared_unit(table: Table, names: Sequence[str]) -> str:
    """Return the length unit that the columns in `names` share, or "" if none of them states one."""
    units = {name: unit for name in names if (unit := table.get_unit(name))}
    for name, unit in units.items():
        if not (is_image_unit(unit) or compute_conversion_factor(unit, "um")):
            raise StudyError(f"{table.name}: {name} is in {unit!r}, which is not a known unit of length.")
    if not _are_equal_units(list(units.values())):
        raise StudyError(f"{table.name}: {', '.join(units)} must share a unit, but {_list_units(units)}.")
    return next(iter(units.values()), "")


def _compute_unit_factors(source_name: str, units: dict[str, str]) -> list[float]:
    factors = []
    for name, unit in units.items():
        factor = compute_conversion_factor(unit or "um", "um")
        if factor is None:
            label = unit if unit == UNSTATED_UNIT or is_image_unit(unit) else f"the unknown unit {unit!r}"
            raise StudyError(
                f"{source_name}: {name} is in {label}. Set `scale` to the um per unit, such as 0.001 for nm "
                "or 0.0001 for Å, or to a list with a value for each axis."
            )
        factors.append(factor)
    if "" in units.values() and set(factors) != {1}:
        raise StudyError(
            f"{source_name}: {_list_units(units)}, so it is unclear which columns are in um. "
            "State the unit of each coordinate, or set `scale`."
        )
    return factors


def _expand_scale(source_name: str, units: dict[str, str], scale: float | tuple[float, ...]) -> list[float]:
    axes = ["xyz".index(name[0]) for name in units]
    if isinstance(scale, tuple):
        if len(scale) <= max(axes):
            raise StudyError(f"{source_name}: the coordinates are 3D, but `scale` has {len(scale)} values.")
        return [scale[axis] for axis in axes]
    stated = [unit for unit in units.values() if unit]
    if not _are_equal_units(stated) or any(unit.lower().startswith("slice") for unit in stated):
        raise StudyError(
            f"{source_name}: {_list_units(units)}, so one `scale` cannot serve all axes. "
            "Set it to a list with a value for each axis."
        )
    return [scale] * len(axes)


def _are_equal_units(units: list[str]) -> bool:
    return all(map(is_image_unit, units)) or all(
        compute_conversion_factor(unit, units[0]) == 1 for unit in units
    )


def _list_units(units: dict[str, str]) -> str:
    return ", ".join(
        f"{name} is in {unit}" if unit else f"{name} has no unit" for name, unit in units.items()
    )
