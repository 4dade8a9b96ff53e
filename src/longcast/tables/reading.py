"""The settings for what a table cannot say about itself."""

import re
from typing import Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import field_validator

from longcast.errors import suggestion
from longcast.settings import Settings


class Reading(Settings):
    """How to read a table. What is left out is worked out from the table, or asked for where it is ambiguous."""

    sheet: str | int | None = None
    """A workbook's sheet: its name, or its position counted from 1."""
    encoding: str | None = None
    """The encoding of a text file, such as "gbk" or "cp1252"."""
    timezone: str | None = None
    """An IANA name. Times without an offset are clocks of that zone; the others are converted to it."""
    dayfirst: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which decides whether 1.234 is about one or about a thousand."""
    missing: tuple[float | str, ...] = ()
    """Codes that stand for a missing value, such as -200."""

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_several(cls, codes: Any) -> Any:
        return () if codes is None else (codes,) if isinstance(codes, str) or not hasattr(codes, "__iter__") else codes

    @field_validator("missing")
    @classmethod
    def _numbers_as_numbers(cls, codes: tuple[float | str, ...]) -> tuple[float | str, ...]:
        """The command line gives -200 as text, and it must match -200.0 too."""
        return tuple(
            float(code) if re.fullmatch(r"[-+]?\d+(\.\d+)?(e[-+]?\d\d?)?", str(code)) else code for code in codes
        )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"encoding={name!r} is unknown. Try 'utf-8', 'utf-16', 'gbk' or 'cp1252'.") from None
        return name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            ZoneInfo("UTC" if name is None else name)
        except (KeyError, ValueError, OSError):
            hint = suggestion(name, sorted(available_timezones()))
            raise ValueError(f"timezone={name!r} is not an IANA name such as 'Europe/Zurich'. {hint}") from None
        return name
