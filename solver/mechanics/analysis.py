"""The analyses of one network in a mechanics stage, as a `Simulation` that can checkpoint between solves."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from solver.core.arrays import Arrays
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.diagnostics import collect_warnings
from solver.mechanics.large_strain.curve import CompressionCurve
from solver.mechanics.large_strain.frame_loading import FrameLoading
from solver.mechanics.parameters import ACTIN_JOINTS, MechanicsParameters
from solver.mechanics.plate_test import Slab, bulk_slab, plate_test
from solver.mechanics.response import harmonic_response
from solver.mechanics.rheology import ViscoelasticSlab
from solver.mechanics.slab.cutting import cut_slab
from solver.mechanics.spectrum import Slice, compute_next_modes, count_below, resolve_mode_count
from solver.mechanics.statics import static_displacement
from solver.mechanics.stress_strain import Curve, Loading
from solver.mechanics.structure import Structure
from solver.mechanics.variables import AnalysisState
from solver.network.filaments import Filaments
from solver.network.frames import Frame, compute_height_tolerance
from solver.network.height_profile import measure_height_profile
from solver.network.join_tolerance import estimate_join_distance

# A step of several chunks returns its completed fraction, and any other step returns None.
Step = Callable[[AnalysisState], float | None]

# The fields of `Slab` that are result variables, for the whole network and with the prefix "profile_"
SLAB_FIELDS_2D: dict[str, type] = {"modulus": float, "shear_modulus": float}
SLAB_FIELDS_3D = SLAB_FIELDS_2D | {
    "modulus_error": float,
    "shear_modulus_error": float,
    "plate_modulus": float,
    "plate_shear_modulus": float,
    "required_thickness": float,
    "spanning_filaments": np.int64,
}


class Analysis:
    """Runs the analyses that `parameters` request on `network`.

    A chunk is one solve: the static load, a slab, a slice of modes, a bin edge, a frequency or a load step.
    """

    def __init__(self, parameters: MechanicsParameters, network: Filaments | Frame) -> None:
        if network.dimension != (parameters.dimension or 2):
            raise ValueError(f"the network is {network.dimension}D, so set dimension = {network.dimension}")
        self.parameters, self.network = parameters, network
        self.steps = self._list_steps()
        self._slab_fields = SLAB_FIELDS_3D if network.dimension == 3 else SLAB_FIELDS_2D

    def _list_steps(self) -> list[Step]:
        """Return all steps except the paper's incremental stress-strain curve, which comes last."""
        parameters, network = self.parameters, self.network
        steps: list[Step] = []
        if parameters.load_steps:
            steps.append(lambda state: self._frame_loading.advance_increment(state))
        # For 3D filaments the static solve is expensive, and mostly shows the bending of dangling ends.
        elif isinstance(network, Frame) or network.dimension == 2 or parameters.node_force:
            steps.append(self._solve_static_load)
        if isinstance(network, Filaments):
            steps.append(self._measure_moduli)
        steps += [partial(self._measure_slab, index) for index in range(len(parameters.profile_edges) - 1)]
        if parameters.modes:
            steps.append(self._compute_modes)
        steps += [partial(self._count_eigenvalues, index) for index in range(len(parameters.spectrum_edges))]
        steps += [partial(self._compute_response, index) for index in range(len(parameters.frequencies))]
        if parameters.rheology_frequencies:
            steps.append(self._compute_complex_moduli)
        if parameters.is_corotational:
            steps.append(lambda state: self._compression_curve.advance_increment(state))
        return steps

    @cached_property
    def _crosslinked(self) -> tuple[Frame, dict[str, float]]:
        """The frame, and the result variables of crosslinking."""
        if isinstance(self.network, Frame):
            return self.network, {}
        parameters = self.parameters
        distance = parameters.join_distance or estimate_join_distance(self.network)
        frame, counts = crosslink(
            self.network, parameters.compression, distance, parameters.joints or ACTIN_JOINTS
        )
        return frame, counts._asdict() | {"joined_within": distance}

    @property
    def _frame(self) -> Frame:
        return self._crosslinked[0]

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._frame, self.parameters.beam)

    @cached_property
    def _loading(self) -> Loading | None:
        parameters = self.parameters
        if parameters.max_strain is None or parameters.is_corotational:
            return None
        return Loading(self._structure, parameters.max_strain, parameters.compression, parameters.step_scale)

    @cached_property
    def _frame_loading(self) -> FrameLoading:
        return FrameLoading(self._structure.frame, self.parameters)  # the structure validates the supports

    @cached_property
    def _compression_curve(self) -> CompressionCurve:
        assert isinstance(self.network, Filaments)
        return CompressionCurve(self._frame, self.network.box_width, self.parameters)

    def create_state(self) -> Arrays:
        """Crosslink the network, and return the initial checkpoint with all result arrays allocated."""
        parameters, frame, state = self.parameters, self._frame, AnalysisState()
        state.completed_steps, state.modulus = 0.0, np.nan
        if heights := parameters.profile_edges:
            slab_count = len(heights) - 1
            state.profile_bottom, state.profile_top = np.array(heights[:-1]), np.array(heights[1:])
            state.profile_density = np.zeros(slab_count)
            for name, dtype in self._slab_fields.items():
                setattr(state, f"profile_{name}", np.zeros(slab_count, dtype))
        if parameters.modes:
            requested = None if parameters.modes == "all" else parameters.modes
            mode_count = resolve_mode_count(self._structure, requested, parameters.mode_shapes)
            state.spectrum_slice, state.eigenvalue = np.array(Slice(), float), np.zeros(mode_count)
            if shape_count := min(mode_count, parameters.mode_shapes):
                state.mode_shape = np.zeros(
                    (len(frame.position), shape_count, frame.dofs_per_node), "float32"
                )
        if edges := parameters.spectrum_edges:
            state.spectrum_edge, state.eigenvalue_count = np.array(edges), np.zeros(len(edges), np.int64)
        if frequencies := parameters.frequencies:
            state.frequency = np.array(frequencies)
            state.response = np.zeros(len(frequencies))
            state.load_response = np.zeros(len(frequencies))
            state.response_error = np.zeros(len(frequencies))
        if mapped := parameters.mapped_frequencies:
            state.map_frequency = np.array(mapped)
            state.node_response = np.zeros((len(frame.position), len(mapped)))
        if self._loading:
            _set_curve(state, self._loading.create_initial_curve())
        checkpoint: Arrays = {}
        state.save_state(checkpoint)
        return checkpoint

    def advance_chunk(self, checkpoint: Arrays) -> None:
        """Run the next solve, and update `checkpoint` in place."""
        state = _restore_state(checkpoint)
        if state.completed_steps < len(self.steps):
            index = int(state.completed_steps)
            fraction = self.steps[index](state)
            state.completed_steps = index + (1.0 if fraction is None else min(fraction, 1.0))
        elif self._loading:
            _set_curve(state, self._loading.apply_load_step(_get_curve(state)))
        state.save_state(checkpoint)

    def get_progress(self, checkpoint: Arrays) -> float:
        """Return the completed fraction of the steps. The whole stress-strain curve counts as one step."""
        state, loading = _restore_state(checkpoint), self._loading
        if loading is None:
            return state.completed_steps / len(self.steps)
        if state.completed_steps == len(self.steps) and loading.is_finished(_get_curve(state)):
            return 1.0
        curve_fraction = np.clip(state.strain.max() / loading.max_strain, 0, 0.99)
        return (state.completed_steps + curve_fraction) / (len(self.steps) + 1)

    def collect_results(self, checkpoint: Arrays) -> Arrays:
        """Return the result variables of a finished run, including its frame and its warnings."""
        state, (frame, crosslinking_results) = _restore_state(checkpoint), self._crosslinked
        for name, value in crosslinking_results.items():
            setattr(state, name, value)
        state.position, state.beam_vector, state.node_load = frame.position, frame.beam_vector, frame.load
        state.fixed, state.beam_nodes = frame.fixed.astype("int8"), frame.beam_nodes.astype("int32")
        state.height, state.free_nodes = frame.height, int(np.sum(~frame.fixed))
        if frame.joints:
            assert frame.area is not None
            state.beam_joint, state.area = frame.joints.joint_type.astype("int8"), frame.area
        if isinstance(self.network, Filaments):
            for name, values in measure_height_profile(self.network, state.joined_within)._asdict().items():
                setattr(state, name, values)
        if self.parameters.max_strain:
            state.load_step = np.arange(len(state.strain))
        if self._loading:
            state.final_stress = _get_curve(state).stress_at(self._loading.max_strain)
        if warnings := list(collect_warnings(state, self.parameters, self.network)):
            state.warning = " ".join(warnings)
        return state.get_results()

    def _solve_static_load(self, state: AnalysisState) -> None:
        state.displacement = static_displacement(self._structure)

    def _measure_moduli(self, state: AnalysisState) -> None:
        parameters = self.parameters
        slab = bulk_slab(self._frame, parameters.beam, parameters.compression, parameters.linear_solver)
        for name in self._slab_fields:
            setattr(state, name, getattr(slab, name))
        state.slab_bottom, state.slab_thickness = slab.bottom, max(slab.thickness, 0.0)
        state.plate_coverage = slab.plate_coverage
        if self.network.dimension == 3:
            state.solver_iterations, state.bulk_failure = slab.iteration_count, slab.bulk_failure
            state.regularisation_fraction, state.profile_bulk_failure = 0.0, ""
            state.crossing_count = state.inner_core_ratio = np.inf
            _update_slab_diagnostics(state, slab)

    def _measure_slab(self, index: int, state: AnalysisState) -> None:
        assert isinstance(self.network, Filaments)
        frame, (bottom, top) = self._frame, self.parameters.profile_edges[index : index + 2]
        slab = plate_test(frame, bottom, top, self.parameters.beam, self.parameters.linear_solver)
        for name in self._slab_fields:
            getattr(state, f"profile_{name}")[index] = getattr(slab, name)
        if frame.area is None:
            width = self.network.box_width or np.ptp(frame.position[:, 0])
            state.profile_density[index] = slab.compute_density(width)
            return
        state.profile_density[index] = slab.compute_concentration(frame.area)
        _update_slab_diagnostics(state, slab)
        if slab.bulk_failure and not state.profile_bulk_failure:
            state.profile_bulk_failure = f"from {bottom:g} to {top:g} um: {slab.bulk_failure}"

    def _compute_complex_moduli(self, state: AnalysisState) -> None:
        """Like the bulk moduli, these are NaN for a slab that is too thin, and 0 without a load path."""
        parameters, frame = self.parameters, self._frame
        state.rheology_frequency = np.array(parameters.rheology_frequencies)
        moduli = np.outer([state.modulus, state.shear_modulus], np.ones(len(state.rheology_frequency))) * (
            1 + 1j
        )
        if state.modulus > 0:
            heights = state.slab_bottom, state.slab_bottom + state.slab_thickness
            load_path = cut_slab(
                frame, *heights, compute_height_tolerance(frame.position[:, -1])
            ).select_load_path()
            slab = ViscoelasticSlab(
                load_path, parameters.beam, parameters.joints or ACTIN_JOINTS, parameters.viscosity
            )
            moduli = np.where(np.isnan(moduli), moduli, slab.compute_moduli(state.rheology_frequency))
        state.storage_modulus, state.shear_storage_modulus = moduli.real
        state.loss_modulus, state.shear_loss_modulus = moduli.imag

    def _compute_modes(self, state: AnalysisState) -> float:
        mode_count, start = len(state.eigenvalue), int(state.spectrum_slice[0])
        previous = Slice(start, *state.spectrum_slice[1:])
        modes, current = compute_next_modes(
            self._structure, mode_count, self.parameters.mode_shapes, previous
        )
        state.eigenvalue[start : current.mode_count] = modes.eigenvalues
        if modes.shapes.size:
            state.mode_shape[:, start : current.mode_count] = modes.shapes
        state.spectrum_slice, state.lowest_eigenvalue = np.array(current, float), state.eigenvalue[0]
        return current.mode_count / mode_count

    def _count_eigenvalues(self, index: int, state: AnalysisState) -> None:
        state.eigenvalue_count[index] = count_below(self._structure, self.parameters.spectrum_edges[index])

    def _compute_response(self, index: int, state: AnalysisState) -> None:
        parameters, omega = self.parameters, self.parameters.frequencies[index]
        is_mapped = omega in parameters.mapped_frequencies
        response = harmonic_response(
            self._structure, omega, parameters.damping, parameters.translations_only, verify_nodes=is_mapped
        )
        state.response[index] = response.total
        state.load_response[index] = response.load_response
        state.response_error[index] = response.error
        if is_mapped:
            state.node_response[:, parameters.mapped_frequencies.index(omega)] = response.nodes


def _restore_state(checkpoint: Arrays) -> AnalysisState:
    state = AnalysisState()
    state.restore_state(checkpoint)
    return state


def _update_slab_diagnostics(state: AnalysisState, slab: Slab) -> None:
    state.regularisation_fraction = max(state.regularisation_fraction, slab.regularisation_fraction)
    if slab.modulus > 0:
        state.crossing_count = min(state.crossing_count, slab.crossing_count)
        state.inner_core_ratio = np.fmin(state.inner_core_ratio, slab.inner_core_ratio)


def _get_curve(state: AnalysisState) -> Curve:
    return Curve(state.strain, state.stress, state.deformed_position, state.deformed_beam_vector)


def _set_curve(state: AnalysisState, curve: Curve) -> None:
    state.strain, state.stress, state.deformed_position, state.deformed_beam_vector = curve
