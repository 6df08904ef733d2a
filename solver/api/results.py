"""The public result classes: the datasets of `studies.results` with their networks and figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from xarray.plot.accessor import DatasetPlotAccessor

from solver.api.filaments import Filaments
from solver.api.spring_network import SpringNetwork
from solver.network import filaments as filament_data
from solver.network.springs import SpringNetworkData
from solver.studies.results.datasets import StageDatasets
from solver.studies.results.run import RunDataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(RunDataset):
    """The variables of one run, as an `xarray.Dataset` without padding. A notebook displays a summary.

    `run["error"]` and `run.error` are arrays with named axes and units; `.values` is the NumPy array.

    Attributes:
        network: The trained `SpringNetwork`, the grown `Filaments` or the crosslinked `Frame`.
        parameters: The parameters of the run, with every default filled in.
        plot: `run.plot()` draws the report's figures for this run, as `Results.plot` does.

    Example:
        >>> run = solver.train(cycles=20)
        >>> run["error"].dims, run.parameters.model.learning_rate
        (('cycle',), 5.0)
        >>> run.plot("network")["network"].savefig("network.pdf")
    """

    __slots__ = ()

    @property
    def network(self) -> Any:
        """The trained `SpringNetwork`, the grown `Filaments` or the crosslinked `Frame`."""
        self.require_done()
        network = self.origin.stage.kind.build_network(self.parameters, self.get_arrays())
        if isinstance(network, SpringNetworkData):
            network = SpringNetwork.from_data(network)
            network.labels, network.training_run = self.origin.labels, self
        elif isinstance(network, filament_data.Filaments):
            network = Filaments.from_data(network)
        return network

    @property
    def plot(self) -> _RunPlotAccessor:  # type: ignore[override]
        """A callable that draws the report's figures for this run, and has xarray's plot methods."""
        return _RunPlotAccessor(self)


class _RunPlotAccessor(DatasetPlotAccessor):
    """xarray's accessor, with `plot.scatter` and so on, which draws the report's figures when called."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._run = run

    def __call__(self, *names: str) -> dict[str, Figure]:  # type: ignore[override]
        from solver.report.pyplot import plot_run

        self._run.require_done()
        return plot_run(self._run, names)


class Results(StageDatasets):
    """A mapping from stage name to `xarray.Dataset`, in the study's order. A notebook displays a summary.

    Attributes:
        study, title, code_version, command: The provenance of the results. `study` includes all defaults.

    Example:
        >>> results = solver.run({"actin": {"kind": "grow", "sweep": {"load": [2, 18]}}})
        >>> results["actin"]["load"].values, results.run("actin", 1).parameters.load
        (array([ 2, 18]), 18.0)
    """

    def run(self, stage: str, index: int = 0) -> Run:
        """Return one `Run`, with only its nodes, edges, beams and filaments, and without padding.

        Args:
            stage: The name of the stage.
            index: The index of the run along the axis `run`.

        Example:
            >>> results = solver.run({"actin": {"kind": "grow", "sweep": {"load": [2, 18]}}})
            >>> results.run("actin", 1).barrier_height.dims
            ('time',)
        """
        return Run.from_stage_dataset(self[stage], self._get_origin(stage, index))

    def network(self, stage: str, index: int = 0) -> Any:
        """Return one run's trained `SpringNetwork`, grown `Filaments` or crosslinked `Frame`.

        Args:
            stage: The name of the stage.
            index: The index of the run along the axis `run`.

        Example:
            >>> results = solver.run({"actin": {"kind": "grow", "sweep": {"load": [2, 18]}}})
            >>> results.network("actin", 1).segments.shape[1]
            4
        """
        return self.run(stage, index).network

    def plot(self, *names: str) -> dict[str, Figure]:
        """Draw the report's figures with pyplot, and return them by name. Animations are omitted.

        Args:
            *names: Filters on the figure names, such as a stage name or "learning-curve". By default, all.

        Example:
            >>> results = solver.run({"train": {"kind": "learn", "cycles": 20, "replicas": 2}})
            >>> list(results.plot("network"))
            ['train-network']
        """
        from solver.report.pyplot import plot_results

        return plot_results(self, names)
