"""The stress-strain curve of a slab, as a step of an analysis that saves its state after each increment."""

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.mechanics.large_strain.compression import Increment, SlabCompression
from solver.mechanics.large_strain.mesh import Configuration
from solver.mechanics.parameters import ELEMENT_LENGTH, MechanicsParameters
from solver.mechanics.slab.cutting import CutSlab, cut_slab
from solver.mechanics.variables import AnalysisState
from solver.network.filaments import ENDPOINT_COLUMNS_2D, ENDPOINT_COLUMNS_3D
from solver.network.frames import Frame, compute_height_tolerance

# Increments of strain start small, where the slope changes fastest, and grow by half of the strain so far.
FIRST_INCREMENT = 0.02
MAX_INCREMENT = {2: 0.02, 3: 0.05}
MIN_INCREMENT_COUNT = 4
MAX_STRAIN_RATIO = 2.0  # of the plates' strain over `max_strain`, if the slab's ends take up the compression


class CompressionCurve:
    """Compresses the slab between the plates of the plate test to `max_strain`, and optionally back."""

    def __init__(self, frame: Frame, box_width: float | None, parameters: MechanicsParameters) -> None:
        assert parameters.max_strain is not None
        self._parameters, self._max_strain, self._dimension = (
            parameters,
            parameters.max_strain,
            frame.dimension,
        )
        self._max_plate_strain = min(MAX_STRAIN_RATIO * self._max_strain, (1 + self._max_strain) / 2)
        default_shape = "wide" if frame.dimension == 3 else "pillar"
        self._compression = SlabCompression(
            _cut_sample(frame, parameters),
            parameters.beam,
            parameters.joints,
            parameters.element_length or ELEMENT_LENGTH,
            box_width,
            is_wide=(parameters.sample_shape or default_shape) == "wide",
        )

    def advance_increment(self, state: AnalysisState) -> float:
        """Solve the next increment, append it to `state`, and return the completed fraction of the curve."""
        if not hasattr(state, "plate_strain"):
            self._relax_overlaps(state)
            return 0.0
        previous = Increment(
            state.plate_strain[-1],
            Configuration(state.mesh_translation, state.mesh_rotation),
            penalty=state.rotation_penalty,
        )
        is_loading = not hasattr(state, "final_stress")
        target = self._select_loading_strain(state) if is_loading else _select_unloading_strain(state)
        self._append_increment(state, self._compression.solve_increment(previous, target))

        unloads = self._parameters.unloads
        if is_loading and not self._has_reached_max_strain(state):
            return min(max(state.strain[-1], 0) / self._max_strain, 0.99) / (2 if unloads else 1)
        if is_loading:
            state.final_stress = self._interpolate_final_stress(state)
        if unloads and state.plate_strain[-1] > 0:
            return 1 - state.plate_strain[-1] / state.plate_strain.max() / 2
        self._complete_curve(state)
        return 1.0

    def _relax_overlaps(self, state: AnalysisState) -> None:
        """Start the curve from the equilibrium at zero strain, in which the contacts are prestressed."""
        compression = self._compression
        increment = Increment(0.0, compression.mesh.create_rest_configuration())
        if self._dimension == 3:
            increment = compression.solve_increment(increment, 0.0)
        state.initial_stress, state.relaxed_translation = (
            increment.stress,
            increment.configuration.translation,
        )
        self._append_increment(state, increment)

    def _compute_increment(self, strain: float) -> float:
        increment = min(FIRST_INCREMENT + strain / 2, MAX_INCREMENT[self._dimension])
        return self._parameters.step_scale * min(increment, self._max_strain / MIN_INCREMENT_COUNT)

    def _select_loading_strain(self, state: AnalysisState) -> float:
        """Return the plate strain that is expected to add one increment to `strain`."""
        strain, plate_strain = max(state.strain[-1], 0), state.plate_strain[-1]
        increment, remaining = self._compute_increment(strain), self._max_strain - strain
        if remaining < 1.3 * increment:
            increment = remaining
        ratio = np.clip(strain / plate_strain, 1 / MAX_STRAIN_RATIO, MAX_STRAIN_RATIO) if plate_strain else 1
        return min(plate_strain + increment / ratio, self._max_plate_strain)

    def _is_near_max_strain(self, strain: float) -> bool:
        return strain >= self._max_strain - 0.2 * self._compute_increment(strain)

    def _has_reached_max_strain(self, state: AnalysisState) -> bool:
        return self._is_near_max_strain(state.strain[-1]) or state.plate_strain[-1] >= self._max_plate_strain

    def _interpolate_final_stress(self, state: AnalysisState) -> float:
        """Return the stress at `max_strain` on the line through the last two points, or NaN if it is far."""
        if not self._is_near_max_strain(state.strain[-1]):
            return np.nan
        slope = np.diff(state.stress[-2:]) / np.diff(state.strain[-2:])
        return float(state.stress[-1] + slope[0] * (self._max_strain - state.strain[-1]))

    def _append_increment(self, state: AnalysisState, increment: Increment) -> None:
        compression = self._compression
        state.mesh_translation, state.mesh_rotation = increment.configuration
        state.rotation_penalty = increment.penalty
        translation = state.mesh_translation - state.relaxed_translation
        strain = compression.compute_central_strain(translation) if self._dimension == 3 else np.nan
        endpoints, tension = compression.compute_snapshot(increment.configuration)
        values = {
            "plate_strain": increment.plate_strain,
            "strain": increment.plate_strain if np.isnan(strain) else strain,
            "stress": increment.stress - state.initial_stress,
            "lateral_displacement": compression.compute_lateral_displacement(translation),
            "snapshot_tension": tension.astype("float32"),
        }
        if self._dimension == 3:
            values["contact_count"] = increment.contact_count
        names = ENDPOINT_COLUMNS_3D if self._dimension == 3 else ENDPOINT_COLUMNS_2D
        columns = endpoints.reshape(len(endpoints), -1).T.astype("float32")
        values |= {f"snapshot_{name}": column for name, column in zip(names, columns, strict=True)}
        for name, value in values.items():
            column = np.asarray(value)[..., None]
            setattr(state, name, np.concatenate([getattr(state, name, column[..., :0]), column], axis=-1))

    def _complete_curve(self, state: AnalysisState) -> None:
        peak = int(state.plate_strain.argmax())
        loading, unloading = slice(peak + 1), slice(peak, None)
        state.snapshot_step = np.arange(len(state.strain))
        state.tangent_modulus = np.gradient(state.stress[loading], state.strain[loading])
        if self._parameters.unloads:
            slopes = np.gradient(state.stress[unloading], state.strain[unloading])
            state.tangent_modulus = np.append(state.tangent_modulus, slopes[1:])
            net_work = np.trapezoid(state.stress, state.plate_strain)
            loading_work = np.trapezoid(state.stress[loading], state.plate_strain[loading])
            state.dissipated_fraction = float(net_work / loading_work)


def _select_unloading_strain(state: AnalysisState) -> float:
    """Return the largest plate strain of the loading path that is below the present one."""
    loading_strains: Floats = state.plate_strain[: state.plate_strain.argmax()]
    return float(loading_strains[loading_strains < state.plate_strain[-1]].max())


def _cut_sample(frame: Frame, parameters: MechanicsParameters) -> CutSlab:
    """Return the slab of the plate test. In 2D, where nothing makes contact, only its load path."""
    compression = parameters.compression
    bottom, top = compression.resolve_clamp_height(frame.base), frame.height - compression.load_depth
    tolerance = compute_height_tolerance(frame.position[:, -1])
    is_inside = frame.base - tolerance <= bottom < top - 2 * tolerance
    slab = cut_slab(frame, bottom, top, tolerance) if is_inside else None
    if slab is None or not len((load_path := slab.select_load_path()).beam_nodes):
        raise RunError(
            f"max_strain: no filaments connect the plates at the heights {bottom:g} and {top:g} um. "
            "Check clamp_height and load_depth."
        )
    if frame.dimension == 3:
        return slab
    return CutSlab(load_path, load_path.fixed & (load_path.position[:, -1] > (bottom + top) / 2))
