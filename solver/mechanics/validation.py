"""Checks of a mechanics stage that need its `dimension`, which is known only once the input is."""

from solver.errors import StudyError
from solver.mechanics.parameters import WATER_VISCOSITY, MechanicsParameters


def validate_large_strain(parameters: MechanicsParameters) -> None:
    """Raise `StudyError` for a large-strain parameter that does not apply."""
    if parameters.compression_model and not parameters.max_strain:
        raise StudyError("compression_model requires max_strain.")
    if parameters.compression_model == "incremental" and parameters.dimension == 3:
        raise StudyError('compression_model = "incremental" requires a 2D network.')
    if (parameters.unloads or parameters.sample_shape) and not parameters.is_corotational:
        raise StudyError(
            f"{'unloads' if parameters.unloads else 'sample_shape'} requires max_strain and, in 2D, "
            'compression_model = "corotational".'
        )
    if parameters.load_steps and not parameters.frame:
        raise StudyError("load_steps requires frame. Use max_strain to compress filaments.")
    if parameters.element_length and not (parameters.is_corotational or parameters.load_steps):
        raise StudyError("element_length requires load_steps or a corotational stress-strain curve.")
    if parameters.is_corotational and parameters.joints and parameters.joints.contact == "rigid":
        raise StudyError('max_strain in 3D requires joints.contact = "sliding" or "pinned".')


def validate_rheology(parameters: MechanicsParameters) -> None:
    """Raise `StudyError` for a parameter of the complex moduli that does not apply."""
    has_lifetime = parameters.joints is not None and parameters.joints.lifetime is not None
    if not parameters.rheology_frequencies:
        if has_lifetime or parameters.viscosity != WATER_VISCOSITY:
            name = "joints.lifetime" if has_lifetime else "viscosity"
            raise StudyError(f"{name} requires rheology_frequencies.")
    elif parameters.dimension != 3 or not (parameters.upstream or parameters.box_width):
        raise StudyError("rheology_frequencies requires a grown 3D network, or 3D filaments with box_width.")
    elif parameters.joints and has_lifetime and parameters.joints.contact != "sliding":
        raise StudyError(
            f'joints.lifetime requires joints.contact = "sliding", not "{parameters.joints.contact}".'
        )
