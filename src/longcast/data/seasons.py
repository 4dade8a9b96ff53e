"""Finding the cycles in a panel, for grids that the calendar says nothing about or data that ignores it."""

import numpy as np

from longcast.data.panel import Panel

MOST_SERIES, MOST_STEPS = 64, 16_384


def find_seasons(panel: Panel, ends: np.ndarray) -> tuple[int, ...]:
    """Season lengths in the first `ends` steps, the main one first: the calendar's, and any that the data adds."""
    if panel.timeline.grid.irregular:  # a count of readings is no length of time
        return ()
    calendar = panel.timeline.grid.seasons
    correlation = _autocorrelation(panel, ends)
    peaks = _peaks(correlation)
    found = _main_season(correlation, peaks)
    if found is None:
        return calendar
    if not calendar:
        # A day within a week of undated hours is a peak that divides it; a week stands out among the days.
        multiples = correlation[found::found][:14]
        longer = np.flatnonzero(multiples[1:-1] - np.maximum(multiples[:-2], multiples[2:]) > 0.02)
        others = [*peaks[(found % peaks == 0) & (peaks < found)], *(found * (longer + 2))]
        return (found, *map(int, others[:1]))
    short = calendar[0]
    explained = any(abs(found - season) <= 0.02 * season + 0.5 for season in calendar) or found % short == 0
    weaker = short < len(correlation) and correlation[found] < correlation[short] + 0.1
    return calendar if explained or weaker else (found, *calendar)


def _autocorrelation(panel: Panel, ends: np.ndarray) -> np.ndarray:
    """By lag, over detrended series; only as far as lags that fit three times into the data."""
    longest = np.argsort(-ends, kind="stable")[:MOST_SERIES]
    columns = [column for series in longest for column in panel.history(series, ends[series])[-MOST_STEPS:].T]
    size = len(columns[0])
    products, pairs = np.zeros(size), np.zeros(size)
    for column in columns[:MOST_SERIES]:
        steps = np.flatnonzero(~np.isnan(column))
        if len(steps) < 8 or not np.ptp(column[steps]):
            continue
        values = column[steps] - column[steps].mean()
        values = values / np.abs(values).max()
        values -= np.polyval(np.polyfit(steps, values, 1), steps)
        if values.std() > 1e-6:
            both = np.zeros((2, size))
            both[0, steps], both[1, steps] = values / values.std(), 1
            sums = np.fft.irfft(np.abs(np.fft.rfft(both, 2 * size)) ** 2)[:, :size]
            products, pairs = products + sums[0], pairs + sums[1]
    return (products / np.maximum(pairs, 1))[: size // 3 + 2]


def _peaks(correlation: np.ndarray) -> np.ndarray:
    """The lags at which the correlation is high again after a clear fall."""
    rise = correlation - np.minimum.accumulate(correlation)
    inner = np.arange(2, len(correlation) - 1)
    peaks = inner[(correlation[inner] >= correlation[inner - 1]) & (correlation[inner] > correlation[inner + 1])]
    return peaks[(rise[peaks] > 0.25) & (correlation[peaks] > 0.35)]


def _main_season(correlation: np.ndarray, peaks: np.ndarray) -> int | None:
    """The shortest peak that is nearly the best, if it comes again at twice the lag."""
    if not len(peaks):
        return None
    first = int(peaks[correlation[peaks] >= 0.8 * correlation[peaks].max()][0])
    # Noise moves the top of a broad peak. Only the true length stays on top at its multiples too.
    near = np.arange(first - first // 20, min(first + first // 4 + 1, len(correlation)))
    multiples = np.arange(1, min((len(correlation) - 1) // near[-1], 8) + 1)
    lag = int(near[correlation[near[:, None] * multiples].sum(1).argmax()])
    return lag if 2 * lag >= len(correlation) or correlation[2 * lag] > 0.4 * correlation[lag] else None
