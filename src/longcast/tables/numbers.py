"""Numbers."""

import numpy as np
import numpy.typing as npt
import pandas as pd

from longcast.tables.reading import Reading


def parse_numbers(column: pd.Series, reading: Reading) -> npt.NDArray[np.float64]:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)
