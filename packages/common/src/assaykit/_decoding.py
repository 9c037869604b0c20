"""From a user's file to text, whatever saved it."""

import codecs
import gzip
import unicodedata
import zlib
from os import PathLike
from pathlib import Path

from .errors import InputError

MAX_BYTES = 2**30  # after decompression

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
}


def read_text(path: str | PathLike[str]) -> tuple[str, list[str]]:
    """The text, with accents composed, and notes on any guess that was made."""
    raw = _read_bytes(path)
    for start, kind in _NOT_TEXT.items():
        if raw.startswith(start):
            raise InputError(f"{path} is {kind}: save it as CSV")
    notes = []
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), None) or _unmarked(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        # Valid UTF-8 beyond ASCII is no accident: such a file is damaged, not Windows-1252.
        if encoding != "utf-8" or not raw.decode(errors="ignore").isascii():
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{path}, line {line}: not valid {error.encoding}; save it as UTF-8"
            ) from None
        text = raw.decode("cp1252", errors="replace")
        notes.append(f"{path} is not UTF-8; read it as Windows-1252")
    head = text[:4096]
    if sum(c < " " and c not in "\t\r\n" for c in head) > 4 + len(head) / 20:
        raise InputError(f"{path} is not a text file")
    return unicodedata.normalize("NFC", text), notes


def _read_bytes(path: str | PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            raw = b"" if Path(path).stat().st_size > MAX_BYTES else source.read(MAX_BYTES + 1)
            if source.read(1) or len(raw) > MAX_BYTES:
                raise InputError(f"{path} is larger than the limit of {MAX_BYTES / 2**30:g} GiB")
            return raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _unmarked(raw: bytes) -> str:
    """UTF-16 without a mark shows in the zero half of its digits and separators."""
    head = raw[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
