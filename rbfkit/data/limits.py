"""Size limits of input tables."""

import io

from rbfkit.errors import RbfkitError

MAX_FILE_BYTES = 1_000_000_000  # of a file, both before and after decompression
MAX_TABLE_VALUES = 100_000_000  # for a sparse table, of the stored values
MAX_WORKBOOK_CELLS = 10_000_000  # each is a Python object while it is read
MAX_COLUMNS = 200_000
MAX_TEXT_LENGTH = 100_000  # in characters, of one value of a text column


def check_size(source: object, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise RbfkitError(
            f"{source} exceeds the limit of {limit:,} {unit}. "
            "Use a part of it, or load it in Python and pass the arrays."
        )


def read_stream(stream: io.Reader[bytes], source: object, unit: str) -> bytes:
    """Read `stream` to its end. Raises RbfkitError as soon as it exceeds `MAX_FILE_BYTES`."""
    content = io.BytesIO()
    while block := stream.read(1 << 24):
        check_size(source, content.tell() + len(block), MAX_FILE_BYTES, unit)
        content.write(block)
    return content.getvalue()
