"""`cytomech init`: an editable copy of a preset."""

import filecmp
import shutil
from argparse import Namespace

from solver.config.dotted_names import suggest_closest_name
from solver.errors import StudyError
from solver.storage.atomic_write import replace_atomically, translate_write_errors
from solver.studies.execution.communicator import Communicator
from solver.studies.schema.presets import PRESET_DIRECTORY, get_preset_paths
from solver.studies.schema.study_file import read_study


def run_command(arguments: Namespace, communicator: Communicator) -> int:
    """Copy the preset and its input files to the working directory, without replacing any file."""
    presets = get_preset_paths()
    if arguments.preset not in presets:
        raise StudyError(
            f"{arguments.preset}: no such preset. {suggest_closest_name(arguments.preset, presets)}"
        )
    sources = [presets[arguments.preset]]
    for stage in read_study(sources[0]).stages.values():
        for point in range(stage.point_count):
            sources += [file.path for file in stage.build_parameters(point).dump_without_files()[1]]

    copies = {source.relative_to(PRESET_DIRECTORY): source for source in sources}
    existing = [target for target in copies if target.exists()]
    if modified := [target for target in existing if not filecmp.cmp(target, copies[target], shallow=False)]:
        raise StudyError(f"{modified[0]}: already exists, and differs from the preset's. Rename it first.")
    for target, source in copies.items():
        if target not in existing:
            with translate_write_errors(target):
                target.parent.mkdir(parents=True, exist_ok=True)
            with replace_atomically(target) as temporary_path:
                shutil.copyfile(source, temporary_path)
    print(f"Wrote {', '.join(map(str, copies))}. Edit, then: cytomech run {arguments.preset}.toml")
    return 0
