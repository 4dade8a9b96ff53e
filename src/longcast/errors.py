"""What longcast raises and warns with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal


class LongcastError(ValueError):
    """A mistake in the user's data or settings. The message names the cause and the remedy."""


class LongcastWarning(UserWarning):
    """Something the user should know about a result that is still usable."""


@dataclass(frozen=True)
class Finding:
    """What went wrong in a fit, with its remedy."""

    kind: Literal["divergence", "plateau", "overfitting", "constant forecast", "few errors"]
    message: str

    def __str__(self) -> str:
        return self.message


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ImportError as error:
        raise LongcastError(f"{what} needs {error.name}. Install it with: pip install 'longcast[{extra}]'") from None


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wrong: object, names: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the nearest valid one, or all of them."""
    by_folded = {str(name).strip().casefold(): name for name in names}
    close = get_close_matches(str(wrong).strip().casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else f"Choose from {listing(by_folded.values())}."
