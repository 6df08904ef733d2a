"""The content of a user's file, after decompression, and the recognition of binary file types."""

import gzip
import re
import zlib
from functools import cached_property
from io import BytesIO
from pathlib import Path

from solver.config.parameters import MAX_FILE_BYTES, decode_text, require_input_file
from solver.errors import StudyError

_HEAD_BYTES = 2**17
# File types that are not read, by the pattern of their first bytes
_UNSUPPORTED_TYPES = {
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB .mat file",
    rb"PK\x03\x04": "a zip archive, such as .npz or .ods",
    rb"\xd0\xcf\x11\xe0": "an Excel .xls file, or an encrypted workbook",
    rb"PAR1": "a Parquet file",
    rb"ARROW1": "a Feather file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]": "an image",
    rb"(?s:.{208})MAP [\0\x11\x44]": "an MRC image",
    rb"IMODV1": "a binary IMOD model, which `model2point -object` converts to text",
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b": "compressed in another way than once with gzip",
}


class InputContent:
    """The bytes of the file at `path`. A gzip file is decompressed, up to the size limit of any input."""

    def __init__(self, path: Path) -> None:
        require_input_file(path)
        self.path = path
        self.data = path.read_bytes()
        if self.data.startswith(b"\x1f\x8b"):
            self.data = self._decompress_gzip()
        if not self.is_xlsx:
            self._reject_unsupported_type()

    @property
    def is_npy(self) -> bool:
        """Whether the content is a NumPy array."""
        return self.data.startswith(b"\x93NUMPY")

    @cached_property
    def is_xlsx(self) -> bool:
        """Whether the content is an Excel workbook in the zip format."""
        return self.data.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in self.data

    @property
    def is_workbook(self) -> bool:
        """Whether the content is an Excel workbook: .xlsx, or the XML format that Amira exports."""
        is_xml = (
            self.head.lstrip().startswith("<") and "schemas-microsoft-com:office:spreadsheet" in self.head
        )
        return self.is_xlsx or is_xml

    @cached_property
    def head(self) -> str:
        """The first lines as text, for detecting the format."""
        return normalise_text(decode_text(self.data[:_HEAD_BYTES]))

    @cached_property
    def text(self) -> str:
        """The content as normalised text."""
        return normalise_text(decode_text(self.data))

    def _decompress_gzip(self) -> bytes:
        try:
            data = gzip.GzipFile(fileobj=BytesIO(self.data)).read(MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise StudyError(f"{self.path} (gzip): the file is damaged or truncated: {error}") from None
        validate_decompressed_size(self.path, len(data))
        return data

    def _reject_unsupported_type(self) -> None:
        for pattern, description in _UNSUPPORTED_TYPES.items():
            if re.match(pattern, self.data):
                raise StudyError(
                    f"{self.path}: the file is {description}. Save the data as text, .xlsx or .npy."
                )


def validate_decompressed_size(path: Path, byte_count: int) -> None:
    """Raise `StudyError` if `byte_count` exceeds the size limit of an input file."""
    if byte_count > MAX_FILE_BYTES:
        raise StudyError(
            f"{path}: after decompression, larger than the limit of {MAX_FILE_BYTES >> 20} MiB for an "
            "input file."
        )


def normalise_text(text: str) -> str:
    """Return `text` with ASCII spaces and minus signs, and with \\n after every line."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"
