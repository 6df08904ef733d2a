"""The style of all figures. Create and save them inside `matplotlib.rc_context(STYLE)`."""

from typing import Any

import xarray as xr
from cycler import cycler
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common colour vision deficiencies.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#999999"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK, GREY)
SEQUENTIAL = "viridis"
# Grey at zero, so that edges with no change or no tension can still be seen.
DIVERGING = LinearSegmentedColormap.from_list("change", [BLUE, "#C8C8C8", VERMILION], N=255)

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "image.cmap": SEQUENTIAL,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
    "svg.hashsalt": "cytomech",
}


def create_figure(
    rows: int = 1, columns: int = 1, width: float = 3.6, height: float = 2.8, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes as a flat array. `width` and `height` are one panel's, in inches."""
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def select_colours(count: int, ordered: bool = False) -> list[str]:
    """Return `count` distinct colours, or a sequential scale if their values are `ordered`."""
    if count <= len(PALETTE) and not (ordered and count > 2):
        return list(PALETTE[:count])
    return [to_hex(colormaps[SEQUENTIAL](0.9 * index / (count - 1))) for index in range(count)]


def format_units(units: str) -> str:
    """Convert the ASCII units of a result variable to Unicode, such as um^2 to µm²."""
    units = units.replace("^2", "²").replace("^3", "³")
    return units.replace("um", "µm").replace("uM", "µM").replace("f0", "f₀")


def format_axis_label(variable: xr.DataArray) -> str:
    """Return the variable's long name, followed by its units in brackets."""
    units = format_units(variable.attrs.get("units", "1"))
    name = variable.attrs.get("long_name", variable.name)
    return escape_mathtext(name if units in ("", "1") else f"{name} ({units})")


def escape_mathtext(text: object) -> str:
    """Escape user-defined text, so that Matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")
