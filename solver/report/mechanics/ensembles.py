"""The runs of one sweep point of a mechanics stage, and their statistics."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from solver.core.arrays import Floats, Integers
from solver.report.ensembles import MAX_GROUP_COUNT, find_median_run, group_runs
from solver.report.style import escape_mathtext, format_axis_label, select_colours
from solver.studies.results.datasets import StageDatasets

BINS_PER_DECADE = 2


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The done runs of one sweep point. Indexing by a variable's name gives its values for those runs."""

    stage: str
    dataset: xr.Dataset
    runs: Integers
    label: str
    colour: str

    def __getitem__(self, name: str) -> Floats:
        return self.dataset[name].isel(run=self.runs).values.astype(float)

    def has_variable(self, name: str) -> bool:
        """Return whether any run has a finite value of the variable `name`."""
        return name in self.dataset and bool(np.isfinite(self[name]).any())

    def format_label(self, text: str, name: str) -> str:
        """Return `text` followed by the units of the variable `name`."""
        return format_axis_label(self.dataset[name].assign_attrs(long_name=text))

    @property
    def force_unit(self) -> str:
        """The unit of force: pN for 3D filaments, and else that of the input."""
        return "pN" if "beam_joint" in self.dataset else "force"

    @property
    def median_run(self) -> int:
        """The index of the run with the median modulus."""
        return find_median_run(self.dataset, self.runs, "modulus")

    def normalise_by_free_nodes(self, name: str) -> Floats:
        """Return the variable `name` divided by each run's number of free nodes."""
        return self[name] / self["free_nodes"][:, None]

    def interpolate_stress(self, strains: Floats) -> Floats:
        """Return the stress at which each run first reaches each of `strains`, as (run, strain)."""
        curves = []
        for strain, stress in zip(self["strain"], self["stress"], strict=True):
            max_strain = np.fmax.accumulate(strain)
            upper_index = np.clip(np.searchsorted(max_strain, strains), 1, len(strain) - 1)
            weight = (strains - strain[upper_index - 1]) / (strain[upper_index] - strain[upper_index - 1])
            stresses = stress[upper_index - 1] + weight * (stress[upper_index] - stress[upper_index - 1])
            curves.append(np.where(strains <= max_strain[-1], stresses, np.nan))
        return np.array(curves)

    def compute_cumulative_spectrum(self) -> tuple[Floats, Floats] | None:
        """Return ascending bin edges, and each run's fraction of eigenvalues below each edge.

        The result is None unless the stage has `spectrum_edges` or computed all eigenvalues.
        """
        dof_counts = self.dataset.sizes["dof"] * self["free_nodes"][:, None]
        if self.dataset.sizes.get("spectrum_edge", 0) > 1:
            edges = self.dataset.spectrum_edge.values
            return np.sort(edges), self["eigenvalue_count"][:, np.argsort(edges)] / dof_counts
        if (
            self.has_variable("eigenvalue")
            and (np.isfinite(self["eigenvalue"]).sum(axis=1) == dof_counts[:, 0]).all()
        ):
            levels = BINS_PER_DECADE * np.log10(self["eigenvalue"])
            steps = np.arange(np.floor(np.nanmin(levels)), np.floor(np.nanmax(levels)) + 2)
            counts = np.array([np.searchsorted(run, steps) for run in levels])
            return 10 ** (steps / BINS_PER_DECADE), counts / dof_counts
        return None


def get_stage_ensembles(
    results: StageDatasets, stage: str, max_count: int = MAX_GROUP_COUNT
) -> list[Ensemble]:
    """Return the ensembles of at most `max_count` evenly spaced sweep points of `stage`."""
    dataset = results[stage]
    return [
        Ensemble(stage, dataset, runs, label, colour)
        for label, runs, colour in group_runs(dataset, max_count)
    ]


def get_compared_ensembles(results: StageDatasets, stages: list[str]) -> list[Ensemble]:
    """Return a few ensembles of each of the first `stages`, with distinct colours and labels."""
    max_count = max(1, MAX_GROUP_COUNT // len(stages))
    ensembles = [
        ensemble
        for stage in stages[:MAX_GROUP_COUNT]
        for ensemble in get_stage_ensembles(results, stage, max_count)
    ]
    return [
        replace(
            ensemble,
            label=f"{escape_mathtext(ensemble.stage)}, {ensemble.label}".removesuffix(", "),
            colour=colour,
        )
        for ensemble, colour in zip(ensembles, select_colours(len(ensembles)), strict=True)
    ]


def compute_median_interval(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the lower 95% bootstrap bound, the median and the upper bound over the first axis.

    The rank of a resampled median is binomial, so the bounds are order statistics and need no sampling.
    """
    sorted_values = np.sort(values, axis=0)
    low = max(0, round((len(sorted_values) - 1) / 2 - 0.98 * np.sqrt(len(sorted_values))))
    return sorted_values[low], np.median(sorted_values, axis=0), sorted_values[-1 - low]


def compute_mean_difference(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return the difference of two means over the first axis, and its standard error (0 for single runs)."""
    variance = sum(runs.var(axis=0) / max(len(runs) - 1, 1) for runs in (first, second))
    return first.mean(axis=0) - second.mean(axis=0), np.sqrt(variance)
