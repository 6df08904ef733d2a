"""The parameters that all tasks have: the cycles, the protocol, the model, the drive and the integrator."""

from math import ceil
from typing import Annotated, Literal

from pydantic import Field

from solver.config.parameters import Parameters, declare_parameter
from solver.learning.model.function_reference import UserFunction
from solver.learning.model.parameters import ModelParameters

MAX_CYCLES = 1_000_000
MAX_MODES = 1000
MAX_EDGES = 1000  # the limit on sources, and that on targets

NodeIndex = Annotated[int, Field(ge=0, le=10**9)]
NodePairs = Annotated[tuple[tuple[NodeIndex, NodeIndex], ...], Field(min_length=1, max_length=MAX_EDGES)]


class DriveParameters(Parameters):
    """The sawtooth drive, which takes the targets from free to clamped and back."""

    amplitude: float | None = declare_parameter(
        0.5,
        "λ_max: the peak stiffness that pulls a target to its goal. In the pulses task, the peak force.",
        ge=0,
        le=1e9,
    )
    rise_time: float = declare_parameter(
        20.0, "τ_f: the duration of the rise, from free to clamped.", "time", ge=1e-6, le=1e7
    )
    fall_time: float = declare_parameter(
        800.0, "τ_s: the duration of the fall, from clamped to free.", "time", ge=1e-6, le=1e7
    )
    warmup_cycles: int = declare_parameter(
        2, "The number of driven cycles before learning starts.", ge=0, le=1000
    )

    @property
    def period(self) -> float:
        """The duration of one cycle, τ_f + τ_s."""
        return self.rise_time + self.fall_time


class IntegratorParameters(Parameters):
    """The time integration of the sawtooth protocol."""

    method: Literal["cvode", "explicit"] = declare_parameter(
        "cvode", "The time stepper: CVODE's BDF method, or forward Euler with the hard threshold."
    )
    linear_solver: Literal["krylov", "direct"] = declare_parameter(
        "krylov", "CVODE's linear solver: matrix-free GMRES, or SuperLU as a slow cross-check."
    )
    accuracy: float = declare_parameter(
        0.01, "The requested relative error of the target strain.", ge=1e-4, le=0.05
    )
    skip_cycles: bool = declare_parameter(
        True, "Whether CVODE simulates only some cycles, and extrapolates over the others."
    )
    active_subdomain: bool = declare_parameter(
        True, "Whether CVODE integrates only the part of a large network in which edges can learn."
    )
    step: float | None = declare_parameter(
        None, "The explicit method's time step. By default, a stable one that meets `accuracy`.", "time", gt=0
    )


class TurnoverParameters(Parameters):
    """Random severing and reconnection of edges. Any parameter of this section enables it."""

    sever_time: float = declare_parameter(
        500.0, "τ_sev: the mean time between attempts to sever an edge.", "cycles", ge=0.01
    )
    reconnect_time: float = declare_parameter(
        10.0, "τ_con: the mean time until a severed edge reconnects.", "cycles", ge=0.01
    )
    critical_strain: float = declare_parameter(
        0.01, "The strain above which an edge cannot be severed.", "length", ge=0
    )
    gate: Literal["absolute", "signed"] = declare_parameter(
        "absolute", "Whether compression protects an edge too, or only tension does, as in the paper."
    )

    @property
    def window_count(self) -> int:
        """The number of time windows in a cycle. The attempts of one window are made together."""
        return max(2, ceil(4 / min(self.sever_time, self.reconnect_time)))


class NoiseParameters(Parameters):
    """Thermal forces on the nodes."""

    temperature: float = declare_parameter(
        ..., "kT: the thermal energy. It selects the explicit method.", "force length", ge=0, le=1e15
    )


class TraceParameters(Parameters):
    """A time series of selected edges within one cycle. Any parameter of this section enables it."""

    cycle: int = declare_parameter(1, "The cycle to record, counted from 1.", ge=1, le=MAX_CYCLES)
    samples: int = declare_parameter(
        100, "The number of samples in the rise, and also in the fall.", ge=1, le=10_000
    )
    edges: NodePairs | None = declare_parameter(
        None, "The node pairs of the edges to record. By default, the first target and two adjacent edges."
    )


class TrainingParameters(Parameters):
    """All parameters of a learning stage except its network and its task."""

    cycles: int = declare_parameter(
        700,
        "The number of learning cycles. By default a baseline runs until `tolerance`.",
        ge=0,
        le=MAX_CYCLES,
    )
    tolerance: float = declare_parameter(
        0.05,
        "The relative error at which a run has `converged`. For a baseline with a constant input, 1e-6.",
        ge=1e-12,
        lt=1,
    )
    switch_period: int | None = declare_parameter(
        None,
        "The number of cycles for which each of `tasks` is trained in turn. By default 10 for the motors, "
        "and 1 for other protocols.",
        ge=1,
        le=MAX_CYCLES,
    )
    snapshots: int = declare_parameter(
        0, "The number of records of the entire network, evenly spaced over training.", ge=0, le=1000
    )
    modes: int = declare_parameter(
        0, "The number of lowest Hessian eigenvalues to compute, before and after.", ge=0, le=MAX_MODES
    )
    protocol: Literal["sawtooth", "coupled", "gradient", "aging", "pruning"] | UserFunction = (
        declare_parameter(
            "sawtooth", 'What a cycle does: the motors\' "sawtooth", a baseline, or your own "file.py:name".'
        )
    )
    nudge: float = declare_parameter(
        0.01,
        "The fraction of the distance to their goals at which coupled learning clamps the outputs.",
        ge=1e-6,
        le=1,
    )
    step_size: float | None = declare_parameter(
        None,
        "The step size of a protocol without motors. By default 0.5 of the residual, or 0.05 for aging.",
        gt=0,
        le=1,
    )
    model: ModelParameters = declare_parameter(ModelParameters(), "The equations of an edge.")
    drive: DriveParameters = declare_parameter(DriveParameters(), "The sawtooth drive on the targets.")
    turnover: TurnoverParameters | None = declare_parameter(
        None, "Severing and reconnection of edges. In a continuation, `false` disables it."
    )
    noise: NoiseParameters | None = declare_parameter(
        None, "Thermal noise. In a continuation, `false` disables it."
    )
    trace: TraceParameters | None = declare_parameter(None, "A time series within one cycle.")
    integrator: IntegratorParameters = declare_parameter(IntegratorParameters(), "The time integration.")

    @property
    def first_index(self) -> int:
        """The index of the first node in the user's parameters: 0 or 1."""
        return 0

    @property
    def has_motors(self) -> bool:
        """Whether the protocol is the sawtooth, the only one with motors and dynamics."""
        return self.protocol == "sawtooth"

    @property
    def strains_box(self) -> bool:
        """Whether the task drives a periodic box, and so has no sources or targets."""
        return False

    @property
    def has_smooth_cycles(self) -> bool:
        """Whether, under a constant input, consecutive cycles differ little unless the network snaps."""
        is_random = self.turnover or (self.noise and self.noise.temperature)
        return self.has_motors and not (is_random or self.strains_box)

    def is_switch_cycle(self, cycle: int) -> bool:
        """Return whether the turn of one of `tasks` ends with `cycle`."""
        return self.switch_period is not None and cycle > 0 and cycle % self.switch_period == 0

    def compute_threshold(self, cycle: int) -> float:
        """Return the threshold g_c of `cycle`: threshold * threshold_decay^((cycle - 1) / (cycles - 1))."""
        fraction = max(cycle - 1, 0) / max(self.cycles - 1, 1)
        return self.model.threshold * self.model.threshold_decay**fraction
