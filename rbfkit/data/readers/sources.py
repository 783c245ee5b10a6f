"""Table sources: a file in any supported format, scikit-learn or OpenML."""

import gzip
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rbfkit.data import limits
from rbfkit.data.features import Dialect
from rbfkit.data.findings import check_encoding
from rbfkit.data.readers.delimited import read_delimited
from rbfkit.data.readers.libsvm import LIBSVM_START, read_libsvm
from rbfkit.data.table import Table, convert_frame
from rbfkit.decoding import transcode_to_utf8
from rbfkit.errors import RbfkitError, format_suggestion

ARFF_START = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)


def read_table(
    path: Path,
    expected_columns: Sequence[str],
    text_columns: Collection[str],
    user_dialect: Dialect = Dialect(),
    training_dialect: Dialect = Dialect(),
) -> Table:
    """Read a file, detecting its format from its content. The header is the row with `expected_columns`.

    `text_columns` keep their spelling, such as `007`; other columns may be parsed as numbers. `user_dialect`
    has the user's options for this file, and `training_dialect` describes a model's training file.
    """
    source, data = str(path), _read_decompressed(path)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or path.suffix == ".parquet"):
        from rbfkit.data.readers.parquet_file import read_parquet

        with _translate_read_errors(path, "Parquet"):
            return read_parquet(data, source, [*expected_columns, *text_columns])
    if data.startswith(b"PK\x03\x04"):
        from rbfkit.data.readers.excel import read_workbook

        with _translate_read_errors(path, "an .xlsx workbook"):
            return read_workbook(data, source, expected_columns, user_dialect)
    data, code_page = transcode_to_utf8(data, source, user_dialect.encoding, training_dialect.encoding)
    is_declared = bool(user_dialect.encoding or training_dialect.encoding)
    findings = check_encoding(data, source, code_page, expected_columns, is_declared)
    if not data or data.isspace():
        raise RbfkitError(f"{path} is empty. Give a table with a header row.")
    if ARFF_START.match(data) or ".arff" in path.name.lower().removesuffix(".gz")[-5:]:
        from rbfkit.data.readers.arff_file import read_arff

        table = read_arff(data.decode(), path)
    elif LIBSVM_START.match(data):
        table = read_libsvm(data, source, expected_columns)
    else:
        table = read_delimited(data, source, expected_columns, text_columns, user_dialect.header)
    dialect = replace(table.dialect, encoding=code_page)
    return replace(table, dialect=dialect, findings=findings + table.findings)


def load_builtin_table(name: str) -> Table:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    frame = bunch.frame
    if "target_names" in bunch:
        class_names = bunch.target_names.astype(str)
        frame["target"] = frame["target"].astype("category").cat.rename_categories(class_names)
    return replace(convert_frame(frame, f"The built-in set {name}"), target="target")


def _read_decompressed(path: Path) -> bytes:
    try:
        limits.check_size(path, path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        data = path.read_bytes()
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        file_names = [file.name for file in path.parent.glob("*.*")] if is_missing else []
        hint = format_suggestion(path.name, file_names) if file_names else "Check the path."
        raise RbfkitError(f"Cannot read {path}: {error.strerror}. {hint}") from None
    if not data.startswith(b"\x1f\x8b"):
        return data
    with _translate_read_errors(path, "gzip"), gzip.open(io.BytesIO(data)) as file:
        return limits.read_stream(file, path, "unpacked bytes")


@contextmanager
def _translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except RbfkitError:
        raise
    except Exception as error:  # these libraries raise arbitrary exception types for a corrupt file
        message = f"{path} cannot be read as {format_name}: {error}. Save it again, or as CSV."
        raise RbfkitError(message) from None
