"""Numbers and lists as people write them."""

import math
from collections.abc import Sequence

NOTHING = "–"
SUFFIXES = {1e12: "tn", 1e9: "bn", 1e6: "m", 1e3: "k"}


def number(value: float, decimals: int | None = None) -> str:
    """With so many decimals; by default with three significant digits, or all of a whole number's."""
    if not math.isfinite(value):
        return NOTHING
    if abs(value) >= 1e15 or (decimals is None and 0 < abs(value) < 1e-9):
        return _minus(f"{value:.3g}")
    if decimals is not None:
        return _minus(f"{value:z,.{decimals}f}")
    text = f"{value:z,.{max(2 - magnitude(value), 0)}f}"
    return _minus(text.rstrip("0").removesuffix(".") if "." in text else text)


def brief(value: float) -> str:
    """A million or more as 12.5m, and anything smaller in full."""
    if not 1e6 <= abs(value) < 1e15:
        return number(value)
    size = next(size for size in SUFFIXES if abs(float(f"{value:.3g}")) >= size)
    return number(value / size) + SUFFIXES[size]


def signed(value: float) -> str:
    return "+" * bool(value > 0) + brief(value)


def share(value: float) -> str:
    """A whole percentage, with one decimal under 10%."""
    if not math.isfinite(value):
        return NOTHING
    return _minus(f"{value:z,.0%}" if abs(value) >= 0.0995 or value == 0 else f"{value:z.1%}")


def gain(ratio: float) -> str:
    """A ratio of errors as "23% better" or "4% worse"."""
    if not math.isfinite(ratio):
        return NOTHING
    return "the same" if abs(ratio - 1) < 0.005 else f"{abs(ratio - 1):,.0%} {'better' if ratio < 1 else 'worse'}"


def odds(chance: float) -> str:
    """0.8 as "8 times in 10"."""
    tries = next((tries for tries in (10, 20, 100) if math.isclose(chance * tries, round(chance * tries))), 1000)
    return f"{counted(round(chance * tries), 'time')} in {tries:,}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 or noun.endswith('series') else 's'}"


def enumerated(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 9 more"."""
    shown = [*names] if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def axis_labels(ticks: Sequence[float]) -> list[str]:
    """Evenly spaced values in one unit, with just the decimals that tell them apart."""
    largest = max(map(abs, ticks), default=0)
    spacing = abs(ticks[1] - ticks[0]) if len(ticks) > 1 else largest
    size = next((size for size in SUFFIXES if largest >= max(size, 1e5) and spacing >= size / 100), 1)
    decimals = next((d for d in range(12) if math.isclose(round(spacing / size, d), spacing / size, rel_tol=1e-3)), 12)
    return [number(tick / size, decimals) + SUFFIXES.get(size, "") if tick else "0" for tick in ticks]


def magnitude(value: float) -> int:
    """The power of ten of the first digit."""
    return math.floor(math.log10(abs(value))) if value else 0


def _minus(text: str) -> str:
    return text.replace("-", "−", 1) if text.startswith("-") else text
