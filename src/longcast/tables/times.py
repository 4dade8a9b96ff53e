"""The time axis: which column it could be, and that column as datetime64 or as integer steps."""

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.errors import LongcastError
from longcast.tables.cells import as_cells, cast, cell_error, plain
from longcast.tables.conventions import is_named, names_a_date, names_a_time, names_an_id
from longcast.tables.dates import calendar_days, looks_like_time, read_times, week_starts
from longcast.tables.reading import Reading
from longcast.tables.zones import in_zone, skipped_hour

SAMPLE = 200
_UNIX_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
_SERIAL_DAYS = (10_000, 73_000)  # 1927 to 2099, as a spreadsheet counts


def parse_times(column: pd.Series, reading: Reading) -> pd.Series:
    """The column as datetime64, in its own zone and unit, or as int64 if it counts steps or years."""
    if column.dtype == np.int64 and len(column) and column.iat[0] < _SERIAL_DAYS[0]:
        return column  # too small to be dates
    times = column if _is_datetime(column) else _convert(column, reading)
    if times.dtype.kind != "M":
        return times
    if (empty := times.array.isna()).any():
        raise _no_time(column, empty)
    if reading.timezone is None:
        return times
    zoned = in_zone(times, reading.timezone)
    if zoned.hasnans:
        raise skipped_hour(times, zoned.isna().to_numpy(), reading.timezone)
    return zoned


def time_columns(frame: pd.DataFrame) -> list[str]:
    """The columns of dates or, if there are none, the numbers that are clearly a time axis. Judged on a sample."""
    dated = [name for name, dtype in frame.dtypes.items() if _holds_dates(frame, name, dtype)]
    # Dates with holes, such as the end of a promotion, are the axis only if nothing else can be.
    if complete := [name for name in dated if not frame[name].hasnans]:
        return complete
    numbered = [
        name for name in frame.columns if name not in dated and _counts_time(frame[name].iloc[:SAMPLE].dropna())
    ]
    return [name for name in dated if frame[name].isna().mean() < 0.1 or names_a_time(name)] or numbered or dated


def dates_in_digits(numbers: pd.Series) -> pd.Series | None:
    """Numbers as the dates that they clearly are: 20210628, 202106, Unix time or a spreadsheet's day count."""
    low, high = numbers.min(), numbers.max()
    if not _SERIAL_DAYS[0] <= low <= high < 2**63:
        return None
    values = numbers.to_numpy()
    whole = not (values % 1).any()
    if whole and (stamps := _calendar_digits(values.astype(np.int64), numbers.name)) is not None:
        return pd.Series(stamps, numbers.index, name=numbers.name)
    if high <= _SERIAL_DAYS[1] and (names_a_date(numbers.name) or not whole):
        seconds = np.round((values - 25_569.0) * 86_400).astype(np.int64)  # day 25,569 is the Unix epoch
        return pd.Series(seconds.astype("datetime64[s]"), numbers.index, name=numbers.name).dt.as_unit("us")
    for unit, per_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if _UNIX_SECONDS[0] <= low / per_second and high / per_second <= _UNIX_SECONDS[1]:
            stamps = pd.to_datetime(numbers, unit=unit)
            return stamps if unit == "ns" else stamps.dt.round("us").dt.as_unit("us")
    return None


def _calendar_digits(values: np.ndarray, name: object) -> np.ndarray | None:
    if (length := len(str(values.max()))) not in (6, 8, 10, 12, 14):  # 202106, 20210628, 2021062814 and so on
        return None
    rest = values * 10 ** (14 - length) + 10**6 * (length == 6)
    year, (month, day, hour, minute, second) = rest // 10**10, (rest // 10**place % 100 for place in (8, 6, 4, 2, 0))
    if year.min() < 1800 or year.max() > 2200 or hour.max() > 24 or max(minute.max(), second.max()) > 59:
        return None
    numbered = month.max() > 13 and month.min() == 1 and year.min() < year.max()
    if length == 6 and month.max() <= 53 and (numbered or is_named(name, ".*(?:week|woche|周).*")):
        stamps = week_starts(name, year, month)
    else:
        stamps = calendar_days(year, month, day) + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    return None if np.isnat(stamps).any() else stamps.astype("datetime64[us]")


def _is_datetime(column: pd.Series) -> bool:
    return column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype)


def _no_time(column: pd.Series, empty: np.ndarray) -> LongcastError:
    return cell_error(column.name, pa.nulls(len(empty)), empty, "where a time belongs. Fill it in or delete the row.")


def _convert(column: pd.Series, reading: Reading) -> pd.Series:
    if (empty := column.isna().to_numpy()).any():
        raise _no_time(column, empty)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.dtype.categories.dtype)
    elif isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column).to_pandas(date_as_object=False).set_axis(column.index).rename(column.name)
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.start_time
    if _is_datetime(column):
        return column
    if column.dtype.kind in "iuf":
        return _from_numbers(column.astype(np.float64 if column.dtype.kind == "f" else np.int64))
    if column.dtype.kind in "bcm":
        raise LongcastError(f"Column {column.name!r} holds {column.dtype} values. Time must be dates or whole steps.")
    cells = as_cells(column)
    if (numbers := cast(cells, pa.int64())) is not None:
        return _from_numbers(pd.Series(np.asarray(numbers), column.index, name=column.name))
    if cast(plain(cells[:1]), pa.int64()) is not None:  # steps or years, with a stray word somewhere
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.hasnans and not looks_like_time(cells).any():
            raise cell_error(column.name, cells, numbers.isna().to_numpy(), "which is not a time. Correct it.")
        if not numbers.hasnans:
            return _from_numbers(numbers)
    return read_times(column.name, cells, reading).set_axis(column.index).rename(column.name)


def _from_numbers(numbers: pd.Series) -> pd.Series:
    if (dates := dates_in_digits(numbers)) is not None:
        return dates
    values = numbers.to_numpy()
    if values.dtype.kind == "f" and (bad := (values != np.floor(values)) | (np.abs(values) >= 2**63)).any():
        raise cell_error(numbers.name, pa.array(values), bad, "which is neither a date nor a whole step. Correct it.")
    if len(values) > 2 and 19_000_000 < values[0] < 22_000_000:  # dates with a typing error must not pass as steps
        bad = np.isnat(calendar_days(values // 10_000, values // 100 % 100, values % 100))
        if 0 < bad.mean() < 0.2:
            raise cell_error(numbers.name, pa.array(values), bad, "which is not a date like the others. Correct it.")
    if (bad := thirteenth_months(numbers)).any():
        problem = "which could be a year's total or a 13th period. Delete such rows, or give each period as a date."
        raise cell_error(numbers.name, pa.array(values), bad, problem)
    return numbers.astype(np.int64)


def thirteenth_months(numbers: pd.Series) -> np.ndarray:
    """Which numbers end in 13, if they are otherwise years and months such as 202106."""
    values = numbers.to_numpy()
    if not len(values) or not 180_001 <= values.min() <= values.max() <= 220_013:
        return np.zeros(len(values), bool)
    return (values % 100 == 13) & np.isin(values % 100, range(1, 14)).all()


def _holds_dates(frame: pd.DataFrame, name: str, dtype: np.dtype) -> bool:
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return True
    if dtype.kind not in "OU" or names_an_id(name):
        return False
    cells = as_cells(frame[name].iloc[:SAMPLE].dropna())
    return bool(looks_like_time(cells).sum() > len(cells) / 2)


def _counts_time(sample: pd.Series) -> bool:
    named = names_a_time(sample.name)
    if sample.dtype.kind == "O" and named:
        sample = pd.to_numeric(sample.astype(str), errors="coerce").dropna()
    if sample.dtype.kind not in "iuf" or sample.empty or not np.isfinite(sample).all():
        return False
    whole = not (sample % 1).any()
    if named and whole:
        return True
    if not (named or whole) or dates_in_digits(sample.astype(np.int64 if whole else np.float64)) is None:
        return False
    gaps = np.diff(np.unique(sample))  # revenue can be as large as Unix time, but it does not tick
    return named or (len(gaps) > 1 and bool((gaps <= 1.1 * gaps.min()).mean() > 0.5))
