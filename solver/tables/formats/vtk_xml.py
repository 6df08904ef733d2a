"""Parser of VTK's XML files: PolyData (.vtp) and UnstructuredGrid (.vtu)."""

import base64
import re
import zlib
from xml.etree import ElementTree

import numpy as np

from solver.config.parameters import MAX_FILE_BYTES
from solver.core.arrays import Floats
from solver.tables.formats.numeric_text import FormatError, TextSpan
from solver.tables.formats.polylines import MAX_POINTS, Polylines
from solver.tables.formats.vtk_lines import Cells, build_vtk_polylines
from solver.tables.input_content import InputContent

SIGNATURE = re.compile(r"\A\s*(?:<[?!][^>]*>\s*)*<VTKFile")
_APPENDED_DATA = re.compile(rb"<AppendedData([^>]*)>\s*_")
_TYPE_NAME = re.compile(r"Float(?:32|64)|U?Int(?:8|16|32|64)")
_MAX_ARRAY_BYTES = min(3 * 8 * MAX_POINTS, MAX_FILE_BYTES)


def parse_vtk_xml(content: InputContent) -> Polylines:
    """Return the filaments in the Lines, or in the line Cells, of the file."""
    document = _Document(content.data)
    pieces = document.root.findall("*/Piece")
    if len(pieces) != 1:
        raise FormatError(f"expected one Piece of PolyData or UnstructuredGrid, but found {len(pieces)}.")
    piece = pieces[0]
    is_grid = piece.find("Cells") is not None
    cell_arrays = f"{'Cells' if is_grid else 'Lines'}/DataArray"
    joint_path = "CellData/DataArray[@Name='beam_joint']"
    cells = Cells(
        document.read_array(piece, f"{cell_arrays}[@Name='connectivity']"),
        document.read_array(piece, f"{cell_arrays}[@Name='offsets']"),
        document.read_array(piece, f"{cell_arrays}[@Name='types']") if is_grid else None,
        None if piece.find(joint_path) is None else document.read_array(piece, joint_path),
    )
    return build_vtk_polylines(document.read_array(piece, "Points/DataArray"), cells)


class _Document:
    """The XML tree of a file, and the binary data that may be appended to it."""

    def __init__(self, data: bytes) -> None:
        appended = _APPENDED_DATA.search(data)
        # Raw appended data is not valid XML, so the document is closed before it.
        markup = data[: appended.start()] + b"</VTKFile>" if appended else data
        self._appended = data[appended.end() : data.rfind(b"</AppendedData")] if appended else b""
        self._is_appended_raw = appended is not None and b"raw" in appended[1]
        try:
            self.root = ElementTree.fromstring(markup)
        except ElementTree.ParseError as error:
            raise FormatError(f"the XML is damaged or truncated: {error}.", error.position[0]) from None
        except (LookupError, ValueError) as error:
            raise FormatError(f"the XML declaration is invalid: {error}.", 1) from None

    def read_array(self, piece: ElementTree.Element, path: str) -> Floats:
        """Return the values of the DataArray at `path` in `piece`."""
        element = piece.find(path)
        if element is None:
            raise FormatError(f"the data set has no {path}.")
        try:
            if element.get("format") == "ascii":
                text = element.text or ""
                return TextSpan(text, 0, len(text)).parse_numbers()
            data = self._unpack_blocks(self._get_encoded_bytes(element))
            with np.errstate(invalid="ignore"):
                return np.frombuffer(data, self._get_dtype(element.get("type", ""))).astype(float)
        except (FormatError, ValueError, OverflowError, zlib.error) as error:
            raise FormatError(f"{path} cannot be read: {error}") from None

    def _get_dtype(self, type_name: str) -> np.dtype:
        if not _TYPE_NAME.fullmatch(type_name):
            raise ValueError(f"the type {type_name!r} is not a number.")
        return np.dtype(type_name.lower()).newbyteorder(
            ">" if self.root.get("byte_order") == "BigEndian" else "<"
        )

    def _get_encoded_bytes(self, element: ElementTree.Element) -> bytes:
        if element.get("format") != "appended":
            return _decode_base64((element.text or "").encode())
        start = int(element.get("offset", ""))
        if self._is_appended_raw:
            return self._appended[start:]
        offsets = (int(array.get("offset", 0)) for array in self.root.iter("DataArray"))
        end = min((offset for offset in offsets if offset > start), default=None)
        return _decode_base64(self._appended[start:end])

    def _unpack_blocks(self, data: bytes) -> bytes:
        """Return an array's bytes. They follow their length or, if compressed, a table of block sizes."""
        integer = self._get_dtype(self.root.get("header_type", "UInt32"))
        first_value = int(np.frombuffer(data, integer, 1)[0])
        compressor = self.root.get("compressor")
        if not compressor:
            unpacked = data[integer.itemsize : integer.itemsize + first_value]
            if len(unpacked) != first_value:
                raise ValueError(f"it has {len(unpacked):,} of its {first_value:,} bytes.")
            return unpacked
        if compressor != "vtkZLibDataCompressor":
            raise ValueError(f"{compressor} is not supported. Save the file with zlib or no compression.")

        # The table is the block count, two uncompressed sizes, and the compressed size of each block.
        offset, blocks = (3 + first_value) * integer.itemsize, bytearray()
        for size in np.frombuffer(data, integer, 3 + first_value)[3:].tolist():
            decompressor = zlib.decompressobj()
            blocks += decompressor.decompress(
                data[offset : offset + size], _MAX_ARRAY_BYTES + 1 - len(blocks)
            )
            if len(blocks) > _MAX_ARRAY_BYTES:
                raise ValueError(f"after decompression it exceeds the limit of {MAX_POINTS:,} points.")
            if not decompressor.eof:
                raise ValueError("a compressed block is truncated.")
            offset += size
        return bytes(blocks)


def _decode_base64(text: bytes) -> bytes:
    """Decode consecutive base64 streams. VTK encodes a header and its data separately."""
    return b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", b"".join(text.split()))))
