"""The public spring network: `SpringNetworkData` with methods that solve and plot.

The methods import their solvers when called, so that constructing a network does not load Numba.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from solver.config.parameters import InputFile
from solver.config.user_functions import is_unavailable_function
from solver.core.arrays import Floats
from solver.errors import StudyError, StudyWarning
from solver.network.networkx_adapter import get_edge_values, get_node_labels, get_node_positions
from solver.network.periodic import validate_strain
from solver.network.spring_validation import resolve_node_indices, validate_node_vectors
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from scipy.sparse import csr_array

    from solver.learning.solvers.modes import Modes
    from solver.learning.state.moduli import Moduli


class SpringNetwork(SpringNetworkData):
    """Nodes in two or three dimensions, joined by springs.

    Args:
        positions: A row of x, y and, in 3D, z for each node.
        edges: A pair of zero-based node indices for each spring. By default, the Delaunay triangulation.
        rest_lengths: The rest length of each edge. By default its length, so that the network is unstrained.
        stiffnesses: One stiffness, or one for each edge. By default every edge takes `model.stiffness`.
        trainable: For each edge, whether training may change it. By default, all edges are trainable.
        box: The vectors of a periodic box, as rows. By default, the network is not periodic.
        images: For each edge, the integers for which its vector is x_b - x_a + image @ box. By default, the
            minimum image.

    Attributes:
        positions, edges, rest_lengths, stiffnesses, trainable, box, images: The arguments, as arrays.
        labels: The graph's label of each node, after `from_networkx`.
        fixed, forces: The indices of the fixed nodes, and the force on each node, after `relax`. A trained
            network has the fixed nodes of its task.
        spring_law: The `model` parameters that `relax`, `tensions`, `hessian` and `modes` use. A trained
            network has those of its training. Any other has linear springs, of stiffness 1 by default.

    Raises:
        StudyError: If the arguments do not describe a network.

    Example:
        >>> solver.SpringNetwork([[0, 0], [3, 0], [0, 4]], [[0, 1], [1, 2], [2, 0]]).rest_lengths
        array([3., 5., 4.])
    """

    training_run: Any = None  # the `Run` that produced this network, from which `train` continues

    @classmethod
    def from_data(cls, data: SpringNetworkData) -> SpringNetwork:
        """Return a network that shares the arrays of `data`."""
        network = cls.__new__(cls)
        vars(network).update(vars(data))
        return network

    @classmethod
    def from_networkx(
        cls,
        graph: Any,
        pos: str | Mapping[Any, Any] = "pos",
        rest_length: str = "rest_length",
        stiffness: str = "stiffness",
    ) -> SpringNetwork:
        """Build a network with one spring for each edge of a graph.

        Nodes are indexed from 0 in the graph's order, or in ascending order if all labels are integers.
        The edge attribute "trainable" is read too. If every node has the same z, the network is 2D.

        Args:
            graph: A networkx graph, with any node labels.
            pos: The node attribute that holds the position, or a dict of positions by label.
            rest_length: The edge attribute that holds the rest length. If it is absent, the length is used.
            stiffness: The edge attribute that holds the stiffness, such as "weight".

        Example:
            >>> import networkx
            >>> network = solver.SpringNetwork.from_networkx(networkx.triangular_lattice_graph(2, 4))
            >>> network, network.labels.index((1, 0))
            (<SpringNetwork of 9 nodes and 16 edges in 2D>, 1)
        """
        labels = get_node_labels(graph)
        index_by_label = {label: index for index, label in enumerate(labels)}
        network = cls(
            get_node_positions(graph, labels, pos),
            [(index_by_label[first], index_by_label[second]) for first, second in graph.edges()],
            get_edge_values(graph, rest_length, "rest_length"),
            get_edge_values(graph, stiffness, "stiffness"),
            get_edge_values(graph, "trainable", "trainable"),
        )
        network.labels = labels
        return network

    def relax(
        self,
        fixed: Iterable[Any] = (),
        forces: Mapping[Any, ArrayLike] | None = None,
        strain: ArrayLike | None = None,
    ) -> SpringNetwork:
        """Return a copy at the stable equilibrium that overdamped motion reaches, with nonlinear geometry.

        Args:
            fixed: The constrained nodes, as indices or as non-integer labels. A dict imposes
                a displacement on each of its nodes, which is applied gradually.
            forces: A constant force for each loaded node. Previous fixed nodes and forces are discarded.
            strain: A matrix that deforms a periodic box by I + strain, about the point 0. Fixed nodes move
                with the box. A component that is None is free, and ends at zero stress.

        Raises:
            StudyError: If a loaded node is not connected to a fixed node.
            RunError: If the network cannot support the load.

        Example:
            >>> network = solver.SpringNetwork([[-1, 0], [1, 0], [0, 1]])
            >>> network.relax(fixed=[0, 1], forces={2: [0, 0.01]}).positions[2].round(3)
            array([0.  , 1.01])
            >>> network.relax(fixed={0: [0, 0], 1: [0.5, 0]}).positions[2].round(3)
            array([0.25 , 0.661])
        """
        from solver.learning.statics import compute_equilibrium

        relaxed = deepcopy(self, {id(self.training_run): self.training_run})
        relaxed.fixed = np.unique(resolve_node_indices("fixed", fixed, len(self.positions), self.labels))
        imposed = fixed if isinstance(fixed, Mapping) else None
        displacements = validate_node_vectors("fixed", imposed, self.positions.shape, self.labels)
        relaxed.forces = validate_node_vectors("forces", forces, self.positions.shape, self.labels)
        box_strain = None if strain is None else validate_strain(strain, self.box)
        with self._use_spring_law():
            relaxed.positions, relaxed.box = compute_equilibrium(
                relaxed, relaxed.fixed, relaxed.forces, displacements, box_strain
            )
        return relaxed

    def compute_moduli(self) -> Moduli:
        """Return `elastic_tensor`, `bulk_modulus`, `shear_modulus`, `poisson_ratio` and `stress`.

        They describe the linear response of a periodic network about its equilibrium in its box, with no
        fixed nodes or forces. The tensor is d(stress)/d(strain) in Voigt notation, including any prestress.

        Example:
            >>> points = [[x + y / 2, y * 3**0.5 / 2] for x in range(4) for y in range(4)]
            >>> lattice = solver.SpringNetwork(points, box=[[4, 0], [2, 2 * 3**0.5]])
            >>> round(lattice.compute_moduli().poisson_ratio, 6)
            0.333333
        """
        from solver.learning.statics import compute_moduli

        with self._use_spring_law():
            return compute_moduli(self)

    def tensions(self) -> Floats:
        """Return the tension of each spring, which is positive if it pulls its nodes together.

        A loaded network whose tension law is user-defined returns the tensions that its result file stores.

        Example:
            >>> solver.SpringNetwork([[0, 0], [3, 0], [0, 4]], rest_lengths=4, stiffnesses=2).tensions()
            array([-2.,  0.,  2.])
        """
        from solver.learning.statics import create_passive_state

        if (stored := self._find_stored_tensions()) is not None:
            return stored
        with self._use_spring_law():
            return create_passive_state(self, self.fixed).system.tension

    def hessian(self) -> csr_array:
        """Return the Hessian of the elastic energy at the current positions, as a sparse matrix.

        Each spring adds (dT/dL) u u' + (T / L) (I - u u'), with its tension T and direction u.
        Row `dimension * node + axis` is one coordinate of one node. Fixed nodes have their rows too.

        Example:
            >>> solver.SpringNetwork([[0, 0], [3, 0], [0, 4]]).hessian().toarray()[2].round(2)
            array([-1.  ,  0.  ,  1.36, -0.48, -0.36,  0.48])
        """
        from solver.learning.solvers.modes import assemble_hessian
        from solver.learning.statics import create_passive_state

        with self._use_spring_law():
            return assemble_hessian(create_passive_state(self, self.fixed))

    def modes(self, count: int = 10) -> Modes:
        """Return the lowest `eigenvalues` of the Hessian of the free nodes, and their `shapes`.

        Rigid-body motions are excluded, so a zero eigenvalue is a floppy mode and a negative one is an
        unstable mode. `shapes[mode]` has a row for each node, and a norm of 1.

        Args:
            count: The number of modes. A network that has fewer returns all of them.

        Example:
            >>> solver.SpringNetwork([[0, 0], [2, 0], [1, 3**0.5]]).modes(3).eigenvalues.round(6)
            array([1.5, 1.5, 3. ])
        """
        from solver.learning.solvers.modes import compute_lowest_modes
        from solver.learning.statics import create_passive_state

        if not isinstance(count, Integral) or count < 1:
            raise StudyError(f"count: should be a positive integer, not {count!r}.")
        with self._use_spring_law():
            return compute_lowest_modes(create_passive_state(self, self.fixed), count)

    def plot(self, motion: ArrayLike | None = None, axes: Axes | None = None) -> Axes:
        """Draw the springs coloured by tension, the fixed nodes, the forces and, if few, the node indices.

        Args:
            motion: A vector for each node, such as a mode shape, to draw as arrows.
            axes: The Matplotlib axes to draw on. By default, those of a new pyplot figure.

        Example:
            >>> network = solver.SpringNetwork([[0, 0], [3, 0], [0, 4]])
            >>> axes = network.plot(network.modes(1).shapes[0])
        """
        from solver.report.springs import plot_springs

        if self._get_missing_law() and self._find_stored_tensions() is None:
            message = f"The springs are not coloured by tension. {self._describe_missing_law()}"
            warnings.warn(message, StudyWarning, stacklevel=2)
            return plot_springs(self, np.zeros(len(self.edges)), motion, axes)
        return plot_springs(self, self.tensions(), motion, axes)

    @contextmanager
    def _use_spring_law(self) -> Iterator[None]:
        """Raise `StudyError` if the tension law is unavailable, and `RunError` if it fails in the block."""
        from solver.learning.model.user_laws import monitor_user_laws

        if self._get_missing_law():
            raise StudyError(self._describe_missing_law())
        with monitor_user_laws():
            yield

    def _get_missing_law(self) -> str | None:
        """Return the placeholder of a tension law that only a result file names."""
        law = self.spring_law.get("tension")
        text = law.text if isinstance(law, InputFile) else law
        return text if is_unavailable_function(text) else None

    def _describe_missing_law(self) -> str:
        return (
            f"The tension law {self._get_missing_law()} comes from a result file, which never executes "
            'code. Set network.spring_law["tension"] to the function, or to "file.py:name".'
        )

    def _find_stored_tensions(self) -> Floats | None:
        """Return the run's stored tensions, if the law is unavailable and the network is unmodified."""
        run = self.training_run
        if not self._get_missing_law() or run is None or "tension" not in run:
            return None
        trained = run.network
        if (self.as_tables(), self.spring_law) != (trained.as_tables(), trained.spring_law):
            return None
        return np.array(run["tension"].values[run["intact"].values > 0])
