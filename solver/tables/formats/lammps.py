"""Parser of a LAMMPS data file as a spring network: its atoms, harmonic bonds and box."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from solver.core.arrays import Floats, Integers
from solver.network.parameters import MAX_NODES
from solver.tables.formats.numeric_text import FormatError, TextSpan
from solver.tables.input_content import InputContent

SIGNATURE = re.compile(r"\n[ \t]*[0-9]+[ \t]+atoms\b(?s:.*)\bxlo[ \t]+xhi")
MAX_BONDS = 8_000_000
_SECTION_TITLE = re.compile(r"\n[ \t]*([A-Z][A-Za-z ]*?)[ \t]*(?:#(.*))?(?=\n)")
_COMMENT = re.compile(r"#.*")
# The index of the column x, by atom style. With no style, 6 or 9 columns are molecular and 7 or 10 full.
_X_COLUMN_BY_STYLE = {
    "hybrid": 2,
    "atomic": 2,
    "bond": 3,
    "angle": 3,
    "molecular": 3,
    "full": 4,
    "bpm/sphere": 5,
}
_X_COLUMN_BY_WIDTH = {6: 3, 9: 3, 7: 4, 10: 4}


class LammpsNetwork(NamedTuple):
    """The springs of a data file. Nodes are in the order of their atom ids."""

    atom_ids: Integers  # (node)
    positions: Floats  # (node, 3)
    edges: Integers  # (edge, 2), node indices from 0
    rest_lengths: Floats | None  # (edge), r0
    stiffnesses: Floats | None  # (edge), 2 K, because LAMMPS defines the energy as K (r - r0)^2
    box: Floats  # (3, 3), the box vectors as rows
    unused_sections: tuple[str, ...]  # those with interactions that a spring network lacks

    @property
    def summary(self) -> str:
        """The counts of atoms and bonds, and the sections that are not used."""
        summary = f"LAMMPS data file; atoms: {len(self.positions):,}; bonds: {len(self.edges):,}"
        return f"{summary}; not used: {', '.join(self.unused_sections)}" if self.unused_sections else summary


class _Section(NamedTuple):
    span: TextSpan
    style: str  # the first word of the comment after the title

    def parse_rows(self) -> Floats:
        return self.span.parse_rows(self._strip_comments())

    def reject_rows(self, is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            raise self.span.create_row_error(problem, int(is_invalid.argmax()), self._strip_comments())

    def _strip_comments(self) -> str:
        return _COMMENT.sub("", self.span.content)


def parse_lammps_data(content: InputContent) -> LammpsNetwork:
    """Return the atoms and bonds of the file, with the harmonic coefficients if it has `Bond Coeffs`."""
    text = content.text
    titles = list(_SECTION_TITLE.finditer(text))
    offsets = [title.start() for title in titles] + [len(text)]
    header = _COMMENT.sub("", text[: offsets[0]])
    sections = {
        title[1]: _Section(TextSpan(text, title.end(), end), next(iter((title[2] or "").split()), ""))
        for title, end in zip(titles, offsets[1:], strict=True)
    }
    atoms = _parse_counted_rows(header, sections, "Atoms", MAX_NODES)
    bonds = _parse_counted_rows(header, sections, "Bonds", MAX_BONDS)
    atom_ids, positions = _parse_atoms(sections["Atoms"], atoms)
    edges = _parse_bonds(sections["Bonds"], bonds, atom_ids)
    rest_lengths = stiffnesses = None
    if "Bond Coeffs" in sections:
        coefficients = _parse_bond_coefficients(sections["Bond Coeffs"], sections["Bonds"], bonds[:, 1])
        stiffnesses, rest_lengths = 2 * coefficients[:, 0], coefficients[:, 1]
    unused = tuple(name for name in ("Angles", "Dihedrals", "Impropers") if name in sections)
    return LammpsNetwork(atom_ids, positions, edges, rest_lengths, stiffnesses, _parse_box(header), unused)


def _parse_counted_rows(header: str, sections: dict[str, _Section], title: str, max_rows: int) -> Floats:
    declaration = re.search(rf"\n[ \t]*([0-9]{{1,18}})[ \t]+{title.lower()}\b", header)
    count = int(declaration[1]) if declaration else 0
    if count > max_rows:
        raise FormatError(f"{count:,} {title.lower()} exceed the limit of {max_rows:,}.")
    if not count or title not in sections:
        raise FormatError(f"a spring network needs a count of {title.lower()} and the section {title}.", 1)
    rows = sections[title].parse_rows()
    if len(rows) != count:
        raise sections[title].span.create_error(
            f"{title} has {len(rows):,} rows for {count:,} {title.lower()}."
        )
    return rows


def _parse_atoms(section: _Section, rows: Floats) -> tuple[Integers, Floats]:
    width = int(rows.shape[1])
    x_column = _X_COLUMN_BY_STYLE.get(section.style, _X_COLUMN_BY_WIDTH.get(width, width))
    if x_column + 3 > width:
        raise section.span.create_error(
            f"expected the columns id molecule type [charge] x y z, but Atoms has {width}. After `Atoms #`, "
            f"name one of the atom styles {', '.join(_X_COLUMN_BY_STYLE)}."
        )
    ids = rows[:, 0]
    section.reject_rows(
        (ids != np.rint(ids)) | (ids < 1) | (ids > 2**53), "the atom id is not a positive integer."
    )
    section.reject_rows(pd.Index(ids).duplicated(), "this atom id repeats a previous one.")
    order = np.argsort(ids)
    return ids[order].astype(np.int64), rows[order, x_column : x_column + 3]


def _parse_bonds(section: _Section, rows: Floats, atom_ids: Integers) -> Integers:
    if rows.shape[1] != 4:
        raise section.span.create_error(f"expected the columns id type a b, but Bonds has {rows.shape[1]}.")
    edges = pd.Index(atom_ids.astype(float)).get_indexer(rows[:, 2:].ravel()).reshape(-1, 2)
    section.reject_rows((edges < 0).any(axis=1), "this bond names an atom that the section Atoms lacks.")
    section.reject_rows(edges[:, 0] == edges[:, 1], "this bond joins an atom to itself.")
    pair_codes = np.sort(edges, axis=1) @ [len(atom_ids), 1]
    section.reject_rows(pd.Index(pair_codes).duplicated(), "this bond repeats a previous one.")
    return edges


def _parse_bond_coefficients(section: _Section, bonds: _Section, bond_types: Floats) -> Floats:
    """Return K and r0 of each bond."""
    rows = section.parse_rows()
    if rows.shape[1] != 3 or (section.style.replace("/", "").isalpha() and not _is_harmonic(section.style)):
        raise section.span.create_error("only harmonic bonds are read, with the columns type K r0.")
    types = pd.Index(rows[:, 0])
    section.reject_rows(types.duplicated(), "this bond type repeats a previous one.")
    type_rows = types.get_indexer(bond_types)
    bonds.reject_rows(type_rows < 0, "Bond Coeffs lacks the type of this bond.")
    is_used = np.bincount(type_rows, minlength=len(rows)) > 0
    section.reject_rows(is_used & (rows[:, 1:] <= 0).any(axis=1), "K and r0 must be positive.")
    return rows[type_rows, 1:]


def _is_harmonic(style: str) -> bool:
    return style in ("harmonic", "harmonic/omp", "harmonic/kk", "harmonic/intel")


def _parse_box(header: str) -> Floats:
    def parse_line(keywords: str, count: int) -> Floats:
        match = re.search(r"\n(.*?)\b" + keywords.replace(" ", r"[ \t]+"), header)
        if match is None:
            return np.zeros(count)
        span = TextSpan(header, *match.span(1))
        values = span.parse_numbers()
        if len(values) != count:
            raise span.create_error(f"expected {count} numbers before {keywords}, but found {len(values)}.")
        return values

    box = np.diag([np.diff(parse_line(f"{axis}lo {axis}hi", 2))[0] for axis in "xyz"])
    box[[1, 2, 2], [0, 0, 1]] = parse_line("xy xz yz", 3)
    return box
