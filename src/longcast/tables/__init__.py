"""Files and frames in and out: the header, the numbers and the times."""

from longcast.tables.across import TARGET, as_across
from longcast.tables.frames import Table, as_frame, find_column, folded
from longcast.tables.numbers import parse_numbers
from longcast.tables.reader import read
from longcast.tables.reading import Reading
from longcast.tables.times import parse_times, time_columns
from longcast.tables.writer import check_output, records, write, write_parts

__all__ = [
    "TARGET",
    "Reading",
    "Table",
    "as_across",
    "as_frame",
    "check_output",
    "find_column",
    "folded",
    "parse_numbers",
    "parse_times",
    "read",
    "records",
    "time_columns",
    "write",
    "write_parts",
]
