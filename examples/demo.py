"""Forecast two days of bicycle rentals that the model has not seen, and score it beside seasonal naive.

python examples/demo.py [FOLDER]
"""

import sys
from pathlib import Path

import longcast as lc

HORIZON, WINDOWS = 48, 14

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
folder.mkdir(parents=True, exist_ok=True)

bikes = lc.example("bikes").query("timestamp < '2012-10-21'")
training = bikes.iloc[: -HORIZON * WINDOWS]
# The measured weather stands in for a weather forecast.
forecaster = lc.Forecaster(horizon=HORIZON, target="rentals", known=["workingday", "temperature", "weather"])
forecaster.fit(training)

forecast = forecaster.predict(bikes.iloc[:-HORIZON], future=bikes.iloc[-HORIZON:])
forecast.write(folder / "forecast.csv")
forecaster.backtest(bikes, windows=1).plot(folder / "forecast.png")

backtest = forecaster.backtest(bikes, windows=WINDOWS)
print(f"Rentals an hour, over {WINDOWS} two-day forecasts after the training data:")
for name, scores in {"longcast": backtest.metrics, "seasonal naive": backtest.baseline}.items():
    print(f"  {name:<15} mean absolute error {scores['mae']:5.1f}   80% interval covers {scores['coverage']:.0%}")
print(f"Wrote {folder / 'forecast.csv'} and {folder / 'forecast.png'}.")
