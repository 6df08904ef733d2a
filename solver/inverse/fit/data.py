"""Reading and validation of the table of measurements."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from solver.config.parameters import InputTable
from solver.core.arrays import Booleans, Floats
from solver.errors import StudyError
from solver.growth.model import MAX_LOAD, MONOMER_LENGTH
from solver.inverse.fit.parameters import CONCENTRATIONS, MODULI, OBSERVABLES, FitParameters, get_variables
from solver.tables.schema import TableSchema

MAX_ROWS = 10_000

_MISSING = -np.finfo(float).max  # sentinel for an empty cell
_MAX_RELATIVE_VELOCITY = 10  # measured velocity / speed of a free filament at the initial parameters
_PERCENT_UNITS = ("%", "in %", "percent")
# uM. Higher values of the two regulators are almost certainly in nM.
_CONCENTRATION_LIMITS = {"actin": (1e-6, 1e3), "capper": (0, 10), "arp23": (0, 10)}
_COLUMN_ALIASES = {
    "force": "load",
    "stress": "load",
    "speed": "velocity",
    "meanvelocity": "velocity",
    "cappingprotein": "capper",
    "cp": "capper",
}
_NAMED_COLUMNS = (*CONCENTRATIONS, *OBSERVABLES[1:], *(f"{name}_error" for name in OBSERVABLES))
DATA_SCHEMA = TableSchema(
    "data", ("load",), OBSERVABLES[:1], _COLUMN_ALIASES, named_only=_NAMED_COLUMNS, max_rows=MAX_ROWS
)


class Measurements(NamedTuple):
    """The rows of the table, sorted by their concentrations and then by load."""

    load: Floats  # (row)
    value: Floats  # (observable, row); NaN if missing
    error: Floats  # (observable, row); NaN if missing
    concentrations: dict[str, Floats]  # uM, by row, for each of `CONCENTRATIONS` that has a column

    @property
    def conditions(self) -> Floats:
        """The load and then the `concentrations` of each row, with shape (row, column)."""
        return np.column_stack([self.load, *self.concentrations.values()])

    @property
    def has_modulus(self) -> Booleans:
        """Whether each row has one of `MODULI`."""
        return np.asarray(np.isfinite(self.value[-len(MODULI) :]).any(axis=0))


def read_measurements(fit: FitParameters) -> Measurements:
    """Read `fit.data` in the units of the model. Raise `StudyError` if the data cannot be fitted."""
    variables = get_variables(fit.dimension)
    units = tuple(variables[f"data_{name}"].units for name in ("load", *OBSERVABLES))
    # Loads in pN cannot be converted to f0 while f0 is being fitted.
    unit_force = None if "unit_force" in fit.free else fit.unit_force
    defaults = tuple(getattr(fit.kinetics, name) for name in CONCENTRATIONS)
    data = _read_table(fit.data, units, unit_force, fit.relative, defaults, fit.data.compute_digest())
    _validate_columns(fit, data)

    table_name = fit.data.get_display_name("data")
    counts = dict(zip(OBSERVABLES, np.isfinite(data.value).sum(axis=1), strict=True))
    if missing := [column for column in fit.relative if not counts[column]]:
        raise StudyError(f"`relative` lists {missing[0]}, but {table_name} has no such column.")
    unknown_count = len(fit.free) + len(set(fit.relative))
    if sum(counts.values()) <= unknown_count:
        raise StudyError(
            f"{table_name}: too few rows. It has {sum(counts.values())} measurements, and `free` and "
            f"`relative` need at least {unknown_count + 1}."
        )
    max_actin = np.max(data.concentrations.get("actin", fit.kinetics.actin))
    free_speed = fit.kinetics.on_rate * max_actin * MONOMER_LENGTH
    max_velocity = np.nan_to_num(data.value[0]).max()
    if "velocity" not in fit.relative and max_velocity > _MAX_RELATIVE_VELOCITY * free_speed:
        raise StudyError(
            f"{table_name}: a velocity of {max_velocity:g} is far above the {free_speed:.2g} um/s of a free "
            "filament. Name its unit in the header, as in `velocity (um/min)`, or adjust `kinetics`."
        )
    return data


def _validate_columns(fit: FitParameters, data: Measurements) -> None:
    if fixed := [name for name in data.concentrations if f"kinetics.{name}" in fit.free]:
        raise StudyError(f"`free` lists kinetics.{fixed[0]}, but the column {fixed[0]} of `data` sets it.")
    if data.has_modulus.any() and fit.dimension == 2:
        raise StudyError(
            "moduli can be fitted only with `dimension = 3`, where a material has a bulk modulus."
        )
    joint_names = [name for name in fit.free if name.startswith("joints.")]
    if joint_names and not data.has_modulus.any():
        raise StudyError(f"`free` lists {joint_names[0]}, which affects only moduli, but `data` has none.")


@lru_cache(maxsize=16)
def _read_table(
    source: InputTable,
    units: tuple[str, ...],
    unit_force: float | None,
    relative: tuple[str, ...],
    default_concentrations: tuple[float, ...],
    _digest: str,
) -> Measurements:
    """`units` are those of the load and of each observable. `_digest` invalidates the cache after an edit."""
    from solver.tables.table import Table  # deferred, since pandas is slow to import

    table = Table(source, DATA_SCHEMA)

    def read_column(name: str) -> Floats:
        if name not in table:
            return np.full(len(table), np.nan)
        values = table.get_numbers(table.column_indices[name], fill_value=_MISSING)
        message = f"{name} must be above 0, since the fit compares ratios. Leave the cell empty to skip it."
        table.reject_rows((values <= 0) & (values != _MISSING), message)
        return np.where(values == _MISSING, np.nan, values)

    def read_observable(name: str, model_unit: str) -> tuple[Floats, Floats]:
        """An error is in its own unit, in %, or in that of its value. A relative column is not converted."""
        error_name = f"{name}_error"
        factor = 1 if name in relative else table.get_conversion_factor(name, model_unit)
        if table.get_unit(error_name).lower() in _PERCENT_UNITS:
            return factor * read_column(name), factor * read_column(name) * read_column(error_name) / 100
        error_factor = factor * table.get_conversion_factor(error_name, table.get_unit(name) or model_unit)
        return factor * read_column(name), error_factor * read_column(error_name)

    def read_concentration(name: str, default: float) -> Floats:
        values = table.get_numbers(table.column_indices[name], fill_value=_MISSING)
        is_missing = values == _MISSING
        values = np.where(is_missing, 0, values) * table.get_conversion_factor(name, "uM")
        values[is_missing] = default
        low, high = _CONCENTRATION_LIMITS[name]
        hint = f"For another unit, name it in the header, as in `{name} (nM)`."
        table.reject_rows(
            (values < low) | (values > high), f"{name} must be from {low:g} to {high:g} uM. {hint}"
        )
        return values

    concentrations = {
        name: read_concentration(name, default)
        for name, default in zip(CONCENTRATIONS, default_concentrations, strict=True)
        if name in table
    }
    load = table["load"] * table.get_conversion_factor("load", units[0], unit_force)
    table.reject_rows((load < 0) | (load > MAX_LOAD), f"a load must be between 0 and {MAX_LOAD:,.0f}.")
    value, error = np.stack(list(map(read_observable, OBSERVABLES, units[1:])), axis=1)
    if np.isnan(value).all():
        raise StudyError(f"{table.name}: nothing to fit. Add a column of {', '.join(OBSERVABLES)}.")
    for name, values, errors in zip(OBSERVABLES, value, error, strict=True):
        is_orphan_error = np.isnan(values).all() & np.isfinite(errors)
        table.reject_rows(is_orphan_error, f"{name}_error is given, but no {name}.")
    order = np.lexsort((*np.nan_to_num(value), load, *concentrations.values()))
    concentrations = {name: values[order] for name, values in concentrations.items()}
    return Measurements(load[order], value[:, order], error[:, order], concentrations)
