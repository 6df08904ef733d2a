"""Filaments as line segments in a side view: x is horizontal, and the height is vertical."""

import numpy as np
import xarray as xr

from solver.core.arrays import Floats

_MAX_PERIODIC_IMAGES = 10  # for each filament that wraps around the box
_SLICE_DEPTH = 0.05  # um along y, in the side view of a 3D network


def select_visible_filaments(run: xr.Dataset) -> xr.Dataset:
    """Return all filaments of a 2D run, or those of a 3D run that start at y < `_SLICE_DEPTH`."""
    return run.isel(filament=run.y0.values < _SLICE_DEPTH) if "z0" in run else run


def get_height_axis(dataset: xr.Dataset) -> str:
    """Return the name of the growth axis: "z" in 3D, and "y" in 2D."""
    return "z" if "z0" in dataset else "y"


def describe_slice(dataset: xr.Dataset) -> str:
    """Return a caption sentence on the slice of a 3D network, or an empty string in 2D."""
    if "z0" not in dataset:
        return ""
    return f" Seen from the side: the filaments that start at y < {_SLICE_DEPTH:g} µm."


def compute_wrapped_segments(run: xr.Dataset, x1: Floats, y1: Floats, width: float) -> Floats:
    """Return segments with the shape (segment, end, 2), with an image for each periodic boundary crossed.

    `x1` and `y1` are the unwrapped x and the height of each tip (um), and NaN for a filament that does not
    exist yet.
    """
    exists = np.isfinite(x1)
    segments = np.stack([run.x0.values, run[f"{get_height_axis(run)}0"].values, x1, y1], axis=1)[
        exists
    ].reshape(-1, 2, 2)
    crossings = np.clip(
        np.floor(segments[:, 1, 0] / width), -_MAX_PERIODIC_IMAGES, _MAX_PERIODIC_IMAGES
    ).astype(int)
    images = [
        segments[crossings * np.sign(image) >= abs(image)] - [image * width, 0]
        for image in range(crossings.min(initial=0), crossings.max(initial=0) + 1)
    ]
    return np.concatenate(images)
