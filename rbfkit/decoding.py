"""Decoding of data files and study files."""

import codecs

from rbfkit.errors import RbfkitError

UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A table has too little prose to distinguish code pages, so this is the only one that chardet may report.
DEFAULT_CODE_PAGE = "cp1252"
ENCODING_HINT = "give its `encoding` (--encoding), such as cp1250, cp1251 or gbk, or save it as UTF-8"


def transcode_to_utf8(
    data: bytes, source: str, encoding: str | None = None, code_page: str | None = None
) -> tuple[bytes, str | None]:
    """Return `data` as UTF-8 without a byte-order mark, and its original encoding (None if Unicode).

    If `encoding` is None, chardet detects it. `code_page` replaces Windows-1252 as the encoding of text
    that is not Unicode. It is not passed to chardet, which rejects some of Python's codecs (mac_croatian)
    and replaces others with variants that decode differently (big5, shift_jis).

    Raises RbfkitError, naming `source`, if `data` cannot be decoded.
    """
    if encoding is None:
        import chardet

        candidates = (*UNICODE_ENCODINGS, DEFAULT_CODE_PAGE)
        result = chardet.detect(
            data, max_bytes=len(data) + 1, include_encodings=candidates, compat_names=False
        )
        encoding = code_page if code_page and result["encoding"] == DEFAULT_CODE_PAGE else result["encoding"]
    if encoding is None:
        raise RbfkitError(
            f"{source} is not a table that can be read. Save it as UTF-8 CSV, .xlsx or Parquet. "
            "If it is text in UTF-32, give the `encoding` (--encoding) utf-32."
        )
    try:
        utf8 = data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeDecodeError as error:
        line_number = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise RbfkitError(
            f"{source}, line {line_number}: the byte 0x{error.object[error.start]:02X} cannot be read as "
            f"{encoding}. Correct the line, or for the whole file {ENCODING_HINT}."
        ) from None
    except LookupError, ValueError:
        raise RbfkitError(f"{source} cannot be read in the encoding {encoding!r}: {ENCODING_HINT}.") from None
    return utf8, None if codecs.lookup(encoding).name in UNICODE_ENCODINGS else encoding
