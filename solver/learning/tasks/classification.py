"""Classification of strain patterns, with a target and a goal for each class.

The predicted class is the one whose target is nearest to its goal. A cycle presents one pattern, and drives
the targets so as to lower its loss. With d_c = |e_c - goal_c| and the true class t, the losses are

    true_class:  d_t / |goal_t|,                                  as in the paper
    margin:      max(0, margin + d_t - min over c != t of d_c) / margin

A constant output minimises the first, so it does not train the targets to discriminate. The second does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from solver.config.parameters import InputTable, declare_parameter
from solver.core.arrays import Floats, Integers
from solver.core.state import declare_result, declare_state
from solver.errors import RunError, StudyError
from solver.learning import solvers
from solver.learning.observers.final_state import FinalState
from solver.learning.tasks.base import REFERENCE_GOAL
from solver.learning.tasks.datasets.patterns import (
    Patterns,
    generate_gradient_patterns,
    read_patterns,
    split_patterns,
)
from solver.learning.tasks.edge_selection import (
    compute_midpoints,
    select_disjoint_edges,
    select_edges_at_angles,
)
from solver.learning.tasks.held_out import HeldOutParameters, HeldOutTask, compute_responses
from solver.learning.tasks.parameters import Strains
from solver.network.springs import SpringNetworkData

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_TEST_PATTERN_COUNT = 100
_BATCH_PATTERN_COUNT = 20
_CALIBRATION_PATTERN_COUNT = 20  # per class
_SCORE_TOLERANCE = 0.1  # relative to the goal: the paper's 0.025 / 0.25
_RELATIVE_MARGIN = 0.5  # margin / mean distance of the nearest wrong target from its class mean, untrained
# For selecting the targets, in the network's unit of length, or in `_REFERENCE_INPUT`s of a user's table
_REFERENCE_INPUT = 0.25  # root mean square strain
_MAX_WITHIN_CLASS_SCATTER = 0.01
_NOISE_FLOOR = 0.002
_MIN_TARGET_DISTANCE = 2.4  # relative to the mean edge length


class ClassificationParameters(HeldOutParameters):
    """The `task` section of classification."""

    exclusive_pairs: ClassVar = (("inputs", "patterns"),)

    type: Literal["classification"] = "classification"
    target_strain: float | Strains | None = declare_parameter(
        0.25,
        "The goal for L - L0: one for each class, or one whose sign alternates between classes. With the "
        "margin loss, the default is each target's untrained mean strain for its class.",
        "length",
    )
    loss: Literal["true_class", "margin"] = declare_parameter(
        "true_class",
        "What training lowers: the true target's distance from its goal, as in the paper, or a hinge loss. "
        'With `task.patterns` or the stiffness rule, the default is `"margin"`.',
    )
    inputs: Literal["gradient", "mirror", "literal"] | None = declare_parameter(
        "gradient", "How the rising and falling strain patterns are generated."
    )
    patterns: InputTable | None = declare_parameter(
        None, "A table of strains and a label for each pattern, in place of generated patterns."
    )
    held_out: float | None = declare_parameter(
        0.25, "The fraction of each class in `task.patterns` that is reserved for tests.", gt=0, lt=1
    )
    readout: Literal["chosen", "fixed"] = declare_parameter(
        "chosen", "The targets: the edges that best separate the classes, or edges on the far boundary."
    )
    labels: Literal["true", "swapped", "shuffled"] = declare_parameter(
        "true", "A control: each class trains the target of the next class, or a random target."
    )

    @model_validator(mode="after")
    def _validate_nonzero_goals(self) -> Self:
        if self.loss == "true_class" and not np.all(self.target_strain or 0):
            raise ValueError(
                'task.target_strain cannot be 0 with task.loss = "true_class", which is relative to it'
            )
        return self

    def get_per_target_values(self) -> dict[str, Any]:
        """Add `target_strain`, which may have a value for each target."""
        return super().get_per_target_values() | {"target_strain": self.target_strain}


class Classification(HeldOutTask[ClassificationParameters]):
    """Classification of generated strain gradients, or of the patterns in a user's table."""

    parameter_class = ClassificationParameters

    accuracy: float = declare_result("", "1", "accuracy on held-out inputs")
    score: float = declare_result(
        "", "1", "fraction of held-out inputs that are correct: within 10% of the goal, or by the margin"
    )
    class_name: NDArray[np.str_] = declare_result("target", "", "label of the target's class")
    shown_class: Integers = declare_result("cycle", "1", "target that the cycle drove")
    test_accuracy: Floats = declare_result("test", "1", "accuracy at the test")
    test_score: Floats = declare_result("test", "1", "score at the test")
    test_class: Integers = declare_result("pattern", "1", "target of the held-out input's class")
    bias_only_accuracy: float = declare_result(
        "", "1", "accuracy of the untrained network with a fitted bias on each target"
    )
    margin: float = declare_result("", "length", "margin of the hinge loss")
    pattern_unit: float = declare_state()  # the unit of length of generated patterns
    has_large_inputs: bool = declare_state()

    @classmethod
    def get_default_rule(cls, explicit: Mapping[str, Any]) -> str:
        """Return the stiffness rule for a user's patterns, since rest lengths can only offset the targets."""
        fits_goals = "task.target_strain" not in explicit and explicit.get("task.loss", "margin") == "margin"
        return "stiffness" if "task.patterns" in explicit and fits_goals else "rest_length"

    @classmethod
    def get_defaults(cls, explicit: Mapping[str, Any], learns_stiffness: bool) -> dict[str, Any]:
        """Return the defaults of classification. `task.held_out` applies only to a user's table."""
        has_table = "task.patterns" in explicit
        loss = explicit.get("task.loss", "margin" if has_table or learns_stiffness else "true_class")
        defaults: dict[str, Any] = {"cycles": 400, "task.loss": loss}
        if not learns_stiffness:
            defaults |= {"model.learning_rate": 9.0, "model.threshold": 3e-6}
        if loss == "margin":
            defaults["task.target_strain"] = None
        if not has_table:
            defaults["task.held_out"] = None
        return defaults

    def validate_parameters(self) -> None:
        """Check the numbers of sources and targets against the patterns."""
        requested_sources = self._parameters.requested_source_count
        if requested_sources not in (None, self.source_count):
            raise StudyError(
                f"task.patterns has {self.source_count} strains in a row, for {requested_sources} sources."
            )
        if self._parameters.requested_target_count not in (None, self.target_count):
            raise StudyError(
                "task.targets and task.target_strain need one entry for each of the "
                f"{self.target_count} classes."
            )

    def collect_run_warnings(self) -> list[str]:
        """Warn of input strains that exceed the mean edge length, and of an accuracy below the baseline."""
        warnings = []
        if self.has_large_inputs:
            warnings.append(
                "task.patterns has strains that exceed the mean edge length, which can buckle the network. "
                "Scale the features to about a tenth of that length."
            )
        if self._training.cycles > 0 and self.accuracy < self.bias_only_accuracy:
            warnings.append(
                "The accuracy is below the baseline, bias_only_accuracy: the untrained network with a fitted "
                "bias on each target classifies the held-out patterns better."
            )
        return warnings

    def get_error_scale(self) -> float | None:
        """Return the mean |goal|, to which the true-class loss is relative."""
        if self._parameters.loss == "margin":
            return None
        return float(np.abs(self._parameters.target_strain or 0).mean())

    def estimate_amplitude(self) -> float | None:
        """Return the goal over its default, for the rest-length rule."""
        error_scale = self.get_error_scale()
        return (
            None
            if error_scale is None or self._training.model.learns_stiffness
            else error_scale / REFERENCE_GOAL
        )

    @property
    def learns_offsets(self) -> bool:
        """Whether training only offsets each target, so that all patterns of a class give similar updates."""
        is_consistent = self._parameters.loss == "true_class" and self._parameters.labels != "shuffled"
        return is_consistent and self._training.model.rule == "rest_length"

    @property
    def source_count(self) -> int:
        """The number of strains in a pattern."""
        return self._table.strains.shape[1] if self._table else self._parameters.requested_source_count or 10

    @property
    def target_count(self) -> int:
        """The number of classes."""
        return len(self._table.names) if self._table else 2

    @cached_property
    def _table(self) -> Patterns | None:
        return read_patterns(self._parameters.patterns) if self._parameters.patterns else None

    @cached_property
    def _split(self) -> tuple[Patterns, Patterns] | None:
        """The training and test patterns of the user's table."""
        if self._table is None:
            return None
        return split_patterns(self._table, self._parameters.held_out or 0, self.create_split_rng("split"))

    def _get_test_patterns(self) -> Patterns:
        if self._split:
            return self._split[1]
        classes = np.arange(_TEST_PATTERN_COUNT) % 2
        return self._sample_patterns(classes, self.create_split_rng("tests"))

    def _sample_patterns(self, classes: Integers, rng: np.random.Generator) -> Patterns:
        """Sample a training pattern for each entry of `classes`."""
        if self._split is None:
            patterns = generate_gradient_patterns(self._parameters.inputs, classes, self.source_count, rng)
            return patterns._replace(strains=patterns.strains * self.pattern_unit)
        training_set = self._split[0]
        rows = [rng.choice(np.flatnonzero(training_set.classes == index)) for index in classes]
        return training_set.select_rows(np.array(rows))

    def _sample_calibration_patterns(self) -> Patterns:
        classes = np.repeat(np.arange(self.target_count), _CALIBRATION_PATTERN_COUNT)
        return self._sample_patterns(classes, self.create_split_rng("calibration"))

    def select_sources(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return edges along the left boundary, in order of increasing y."""
        angles = np.radians(np.linspace(250, 110, self.source_count))
        sources = select_edges_at_angles(network, np.arange(len(network.edges)), angles, excluded_pairs)
        return sources[np.argsort(compute_midpoints(network)[sources, 1], kind="stable")]

    def select_targets(
        self, network: SpringNetworkData, state: NetworkState, excluded_pairs: Integers
    ) -> Integers:
        """Return an edge for each class: by default, the one that best separates it from the others.

        The rest-length rule only offsets a target's strain, so the classes must already differ there.
        """
        class_count = self.target_count
        if self._parameters.readout == "fixed":
            angles = np.radians(np.linspace(40, -40, class_count))
            return select_edges_at_angles(network, np.arange(len(network.edges)), angles, excluded_pairs)

        self.pattern_unit = state.length_unit
        patterns = self._sample_calibration_patterns()
        unit = np.sqrt(np.mean(patterns.strains**2)) / _REFERENCE_INPUT if self._table else 0.0
        strains = compute_responses(state, patterns.strains, all_edges=True) / (unit or state.length_unit)
        strains = strains.reshape(class_count, _CALIBRATION_PATTERN_COUNT, -1)
        means, scatters, midpoints = strains.mean(axis=1), strains.std(axis=1), compute_midpoints(network)
        is_noisy = scatters.max(axis=0) > _MAX_WITHIN_CLASS_SCATTER
        targets = np.zeros(0, np.int64)
        for index in range(class_count):
            separations = np.abs(means - means[index]) / (scatters + scatters[index] + _NOISE_FLOOR)
            min_separation = np.delete(separations, index, axis=0).min(axis=0)
            distances = np.linalg.norm(midpoints[:, None] - midpoints[targets], axis=2)
            is_near_target = (distances < _MIN_TARGET_DISTANCE * state.spacing).any(axis=1)
            ranking = np.lexsort((-min_separation, is_noisy, is_near_target))
            unavailable = np.concatenate([excluded_pairs, network.edges[targets]])
            targets = np.append(targets, select_disjoint_edges(network, [ranking], unavailable))
        return targets

    def initialise_drive(self, state: NetworkState) -> None:
        """Set the goals, the margin and the baseline, allocate the records and present the first pattern."""
        self.pattern_unit = self._untrained.length_unit
        test_patterns = self._get_test_patterns()
        self.class_name = np.roll(test_patterns.names, self._parameters.labels == "swapped")
        self.test_class = self._get_class_targets(test_patterns.classes)
        class_means = self._fit_class_means()
        untrained_distances = np.abs(compute_responses(self._untrained, test_patterns.strains) - class_means)
        self.bias_only_accuracy = float(np.mean(untrained_distances.argmin(axis=1) == self.test_class))

        goals = (
            class_means
            if self._parameters.target_strain is None
            else np.array(self._parameters.target_strain)
        )
        self.set_goals(state, goals if goals.ndim else goals * (-1.0) ** np.arange(self.target_count))
        self.shown_class = np.zeros(self._training.cycles + 1, np.int64)
        self.schedule_tests()
        self.test_accuracy, self.test_score = np.zeros((2, len(self.test_cycle)))
        self.has_large_inputs = bool(self._table and np.abs(self._table.strains).max() > state.spacing)
        self.prepare_cycle(state, 0)

    def _fit_class_means(self) -> Floats:
        """Return each target's untrained mean strain for its class, and set `margin`."""
        patterns = self._sample_calibration_patterns()
        strains = compute_responses(self._untrained, patterns.strains)
        targets = self._get_class_targets(patterns.classes)
        means = np.array([strains[targets == target, target].mean() for target in range(self.target_count)])
        if self._parameters.loss == "margin":
            _, rival_distances = _split_distances(np.abs(strains - means), targets)
            self.margin = _RELATIVE_MARGIN * float(rival_distances.mean())
            if self.margin == 0:
                raise RunError(
                    "the targets cannot respond to the patterns: their strains do not vary at all."
                )
        return means

    def _get_class_targets(self, classes: Integers) -> Integers:
        return (classes + (self._parameters.labels == "swapped")) % self.target_count

    def prepare_cycle(self, state: NetworkState, cycle: int) -> None:
        """Present a random pattern. Learning is off while the input changes."""
        rng = self._streams("patterns", cycle)
        true_class, random_class = rng.integers(self.target_count, size=(2, 1))
        solvers.relax_network(state, self._sample_patterns(true_class, rng).strains[0])
        is_shuffled = self._parameters.labels == "shuffled"
        self.shown_class[cycle] = target = (
            random_class if is_shuffled else self._get_class_targets(true_class)
        )[0]
        self._set_class_goals(state, target)

    def iter_batch_states(self, state: NetworkState) -> Iterator[NetworkState]:
        """Yield a copy of `state` under each of a few training patterns."""
        state, patterns = state.copy(), self._sample_calibration_patterns()
        targets = self._get_class_targets(patterns.classes)
        if self._parameters.labels == "shuffled":
            targets = self._streams("shuffled batch").permutation(targets)
        stride = max(len(targets) // _BATCH_PATTERN_COUNT, 1)
        for strains, target in zip(patterns.strains[::stride], targets[::stride], strict=True):
            self._set_class_goals(solvers.relax_network(state, strains), target)
            yield state

    def _set_class_goals(self, state: NetworkState, target: int) -> None:
        """Drive the outputs for a pattern whose class has `target`."""
        goals, is_driven = self.goal, np.arange(self.target_count) == target
        if self._parameters.loss == "margin":
            outputs = state.get_output_values()
            goals = _project_onto_margin(outputs, self.goal, target, self.margin)
            is_driven |= goals != outputs
        state.outputs.set_goal_drive(goals, self._training.drive.amplitude or 0.0, is_driven)

    def iter_calibration_states(self) -> Iterator[NetworkState]:
        """Yield the untrained network under a few training patterns, with typical residuals."""
        state = self._untrained.copy()
        patterns = self._sample_calibration_patterns()
        stride = len(patterns.classes) // _CALIBRATION_PATTERN_COUNT
        for strains, target in zip(
            patterns.strains[::stride], self._get_class_targets(patterns.classes[::stride]), strict=True
        ):
            outputs = solvers.relax_network(state, strains).get_output_values()
            has_fitted_goals = self._parameters.target_strain is None
            goals = outputs + self.margin / 2 if has_fitted_goals else self.goal
            state.outputs.set_goal_drive(goals, 0.0, np.arange(self.target_count) == target)
            yield state

    def record_cycle(self, state: NetworkState, cycle: int) -> None:
        """Record the loss of the cycle's pattern, and run a test if one is scheduled."""
        self.target_strain[cycle] = state.get_output_values()
        self.error[cycle] = self._compute_losses(self.target_strain[[cycle]], self.shown_class[[cycle]])[0]
        for test in np.flatnonzero(self.test_cycle == cycle):
            self._run_test(state, int(test))

    def _compute_losses(self, strains: Floats, targets: Integers) -> Floats:
        """Return the loss of each row of `strains`, whose true class has the target in `targets`."""
        true_distances, rival_distances = _split_distances(np.abs(strains - self.goal), targets)
        if self._parameters.loss == "margin":
            return np.maximum(1 + (true_distances - rival_distances) / self.margin, 0)
        return true_distances / np.abs(self.goal[targets])

    def _run_test(self, state: NetworkState, test: int) -> None:
        self.test_strain = compute_responses(state, self._get_test_patterns().strains)
        is_correct = np.abs(self.test_strain - self.goal).argmin(axis=1) == self.test_class
        losses = self._compute_losses(self.test_strain, self.test_class)
        is_precise = losses == 0 if self._parameters.loss == "margin" else losses < _SCORE_TOLERANCE
        self.test_accuracy[test], self.test_error[test] = is_correct.mean(), losses.mean()
        self.test_score[test] = (is_correct & is_precise).mean()

    def compute_final_results(self, equilibrium: NetworkState, final_state: FinalState) -> None:
        """Take the accuracy and the score from the last test. With a margin, the accuracy must converge."""
        self.accuracy, self.score = self.test_accuracy[-1], self.test_score[-1]
        super().compute_final_results(equilibrium, final_state)
        if self._parameters.loss == "margin":
            self.converged = int(1 - self.accuracy <= self._training.tolerance)


def _split_distances(distances: Floats, targets: Integers) -> tuple[Floats, Floats]:
    """Return, for each row of `distances`, that of the true target and the smallest of the others."""
    is_true = np.arange(distances.shape[1]) == targets[:, None]
    return distances[is_true], np.where(is_true, np.inf, distances).min(axis=1)


def _project_onto_margin(outputs: Floats, goals: Floats, target: int, margin: float) -> Floats:
    """Return nearby outputs at which `target` is nearer to its goal than any other, by `margin`.

    The true target moves towards its goal by half of the largest violation, and each violating target moves
    away from its goal by what remains.
    """
    offsets = outputs - goals
    violations = np.maximum(margin + abs(offsets[target]) - np.abs(offsets), 0)
    violations[target] = 0
    approach = min(violations.max() / 2, abs(offsets[target]))
    shifts = np.maximum(violations - approach, 0)
    shifts[target] = -approach
    return outputs + np.copysign(1, offsets) * shifts
