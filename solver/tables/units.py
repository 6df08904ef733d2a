"""Conversion of units as they are written in a header, such as kPa, µm min⁻¹ or 1/(um^2 s)."""

import re
import unicodedata

import numpy as np

_TIME, _LENGTH, _FORCE = np.eye(3)
_PRESSURE = _FORCE - 2 * _LENGTH
_PREFIXES = {"pico": 1e-12, "nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "centi": 1e-2, "": 1, "kilo": 1e3}
_PREFIXES |= {"mega": 1e6}
# The size of each unit in s, um and pN, by dimension. Case is ignored, so uM, mM and nM convert among
# themselves as um, mm and nm do.
_SYMBOL_SIZES = (
    (_TIME, {"us usec": 1e-6, "ms msec": 1e-3, "s sec secs": 1, "min mins minute minutes": 60}),
    (_TIME, {"h hr hrs hour hours": 3600, "day days": 86400}),
    (_LENGTH, {"pm": 1e-6, "å angstrom angstroms ångström ångströms": 1e-4, "nm": 1e-3}),
    (_LENGTH, {"um micron microns": 1, "mm": 1e3, "cm": 1e4, "inch inches": 25400, "m": 1e6}),
    (_FORCE, {"fn": 1e-3, "pn": 1, "nn": 1e3, "un": 1e6, "mn": 1e9, "n": 1e12, "kn": 1e15}),
    (_PRESSURE, {"pa": 1, "kpa": 1e3}),
    (0 * _TIME, {"1 count counts": 1, "1000": 1e3}),
)
_FULL_NAMES = {"second": (1, _TIME), "meter": (1e6, _LENGTH), "metre": (1e6, _LENGTH)}
_FULL_NAMES |= {"newton": (1e12, _FORCE), "pascal": (1, _PRESSURE)}
_UNITS = {
    symbol: (size, dimension)
    for dimension, sizes in _SYMBOL_SIZES
    for symbols, size in sizes.items()
    for symbol in symbols.split()
} | {
    # Rounding to one digit makes a nanometre exactly as large as 1 nm.
    prefix + name + plural: (float(f"{factor * size:.0e}"), dimension)
    for prefix, factor in _PREFIXES.items()
    for name, (size, dimension) in _FULL_NAMES.items()
    for plural in ("", "s")
}
_IMAGE_UNIT = re.compile(r"(in )?(px|pix|pixels?|vox|voxels?|slices?)", re.IGNORECASE)
_TERM = re.compile(r"(f0|[^\W\d_]+|\d+|[^\s()/*.·⋅])(-?\d)?")


def compute_conversion_factor(unit: str, target_unit: str, unit_force: float | None = None) -> float | None:
    """Return the factor from `unit` to `target_unit`, or None if one is unknown or their dimensions differ.

    `unit_force` is the size of the unit f0, in pN.
    """
    if _parse_terms(unit) == _parse_terms(target_unit):
        return 1.0
    units = _UNITS | ({"f0": (unit_force, _FORCE)} if unit_force else {})
    terms = _parse_terms(unit) + [(name, -power) for name, power in _parse_terms(target_unit)]
    if any(name not in units for name, _ in terms):
        return None
    if np.any(sum(power * units[name][1] for name, power in terms)):
        return None
    return float(np.prod([float(units[name][0]) ** power for name, power in terms]))


def is_image_unit(text: str) -> bool:
    """Return whether `text` is a unit of image coordinates, such as pixels, which has no fixed length."""
    return bool(_IMAGE_UNIT.fullmatch(text))


def is_known_unit(text: str) -> bool:
    """Return whether `text` is an image unit, or a product of known units that is not a plain number."""
    names = [name for name, _ in _parse_terms(text)]
    is_physical = all(name in _UNITS or name == "f0" for name in names) and not all(map(str.isdigit, names))
    return is_physical or is_image_unit(text)


def _parse_terms(unit: str) -> list[tuple[str, int]]:
    """Return each base unit with its exponent. Everything after a slash is in the denominator."""
    # These two differ only by case.
    text = unicodedata.normalize("NFKC", unit).replace("MPa", "megapascal").replace("mPa", "millipascal")
    text = text.casefold().replace("\N{MINUS SIGN}", "-").removeprefix("in ")
    text = re.sub(r"\\mu ?|\N{GREEK SMALL LETTER MU}", "u", text)
    numerator, _, denominator = re.sub(r"[\^_{}$]|\*\*", "", re.sub(r"\bper\b", "/", text)).partition("/")
    return [
        (name, sign * int(power or 1))
        for sign, part in ((1, numerator), (-1, denominator))
        for name, power in _TERM.findall(part)
    ]
