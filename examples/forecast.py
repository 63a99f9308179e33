"""A trending, seasonal series, forecast a year ahead. It needs `pip install sktime`.

The data is Box and Jenkins's monthly count of airline passengers, 1949 to 1960.
"""

import pandas as pd
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression
from sktime.datasets import load_airline
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.naive import NaiveForecaster
from sktime.split import ExpandingWindowSplitter
from sktime.transformations.series.boxcox import LogTransformer
from sktime.transformations.series.difference import Differencer

from minigrad import metrics
from minigrad.estimators import BPRegressor


def autoregression(regressor):
    # A network cannot follow a trend beyond the values that it has seen. So both models predict
    # the month's growth, from that of the 12 months before.
    return LogTransformer() * Differencer() * make_reduction(regressor, window_length=12)


passengers = load_airline()
models = {
    "BP network": autoregression(BPRegressor(random_state=0)),
    "linear autoregression": autoregression(LinearRegression()),
    "same month last year": NaiveForecaster(sp=12),
}

# The backtest: each of the last four years is forecast by models fitted to the years before it.
years = ExpandingWindowSplitter(fh=range(1, 13), initial_window=96, step_length=12)
forecasts = pd.concat(
    pd.DataFrame({name: model.fit(past).predict(year.index) for name, model in models.items()})
    for past, year in years.split_series(passengers)
)
true = passengers[forecasts.index]
errors = {"MAE": metrics.mae, "RMSE": metrics.rmse, "MAPE %": metrics.mape}
scores = pd.DataFrame(
    {name: forecasts.apply(lambda p, f=error: f(true, p)) for name, error in errors.items()}
)
print(scores.round(1))

ax = pyplot.subplots(figsize=(8, 4), layout="constrained")[1]
passengers["1955":].plot(ax=ax, color="black", label="true")
forecasts.plot(ax=ax, style=["-", "--", ":"], xlabel="year", ylabel="passengers (thousands)")
ax.set_title("Each year from 1957 on, forecast from the years before")
ax.legend()
ax.figure.savefig("forecast.png")
