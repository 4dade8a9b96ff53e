"""Bytes as text."""

import re
import string
import warnings
from itertools import islice

from longcast.errors import LongcastError, LongcastWarning

# Each further code page takes some short headings from these: Big5 would take "µg/m³".
CODE_PAGES = ["cp1252", "gb18030", "cp932", "cp949", "cp1251"]
_NOT_TEXT = "It is not a text, xlsx, xls or Parquet file. If it is text, pass encoding= (--encoding)."


def as_utf8(data: bytes, stated: str | None) -> tuple[bytes, str]:
    """The text in UTF-8 without a byte order mark, and the encoding that it had."""
    import chardet

    words, known = _foreign_words(data), ["utf-8", "utf-8-sig", "utf-16", "utf-32", *CODE_PAGES]
    encoding = stated or chardet.detect(words, include_encodings=known, compat_names=False)["encoding"]
    if encoding is None:
        raise LongcastError(_NOT_TEXT)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise LongcastError(
            f"It does not read as {encoding} text. Name its encoding with encoding= (--encoding)."
        ) from None
    if text.count("\0", 0, 2**20) > min(len(text), 2**20) / 20:
        raise LongcastError(_NOT_TEXT)
    if not stated and encoding in CODE_PAGES:
        example = words.split(b"\n")[0].decode(encoding, "ignore")[:40]
        warnings.warn(f"{guess_note(encoding)} It gives words such as {example!r}.", LongcastWarning, stacklevel=2)
    return text.removeprefix("\ufeff").encode(), encoding


def guess_note(encoding: str) -> str:
    return f"The file's encoding was guessed as {encoding}; if its letters look wrong, give encoding= (--encoding)."


def _foreign_words(data: bytes) -> bytes:
    """The words with a byte outside ASCII. Only they tell encodings apart, and a table's digits would drown them."""
    words = []
    for match in islice(re.finditer(rb"[\x80-\xff][^\n\r\t,;]*", b"" if data.isascii() else data), 2000):
        before = data[max(match.start() - 20, 0) : match.start()]
        words.append(before[len(before.rstrip(b"\0 (" + string.ascii_letters.encode())) :] + match[0])
    return b"\n".join(dict.fromkeys(words))
