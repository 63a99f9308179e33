"""An epidemic's two rates, fitted to daily counts, with standard errors from the Hessian."""

from scipy.optimize import minimize

import minigrad as mg
import minigrad.numpy as np

PEOPLE, DAYS = 1000, 30
TRUE = {"infection": 0.6, "recovery": 0.2}  # per day


def change(state, infection, recovery):
    susceptible, ill = state
    new = infection * susceptible * ill / PEOPLE
    return np.array([-new, new - recovery * ill])


def ill_by_day(rates):
    """Solve the SIR model by Runge–Kutta, in steps of one day."""
    y = np.zeros((DAYS, 2))
    y[0] = PEOPLE - 5, 5
    for day in range(DAYS - 1):
        k1 = change(y[day], *rates)
        k2 = change(y[day] + k1 / 2, *rates)
        k3 = change(y[day] + k2 / 2, *rates)
        k4 = change(y[day] + k3, *rates)
        y[day + 1] = y[day] + (k1 + 2 * k2 + 2 * k3 + k4) / 6
    return y[:, 1]


def negative_log_likelihood(rates, counts):
    """The counts are Poisson. A term that does not depend on the rates is left out."""
    expected = ill_by_day(rates)
    return np.sum(expected - counts * np.log(expected))


counts = np.random.default_rng(0).poisson(ill_by_day([*TRUE.values()]))
cost = mg.value_and_grad(negative_log_likelihood)
fit = minimize(cost, [0.4, 0.1], args=(counts,), jac=True, bounds=[(0.01, 1)] * 2)

# At the maximum of a likelihood, the inverse Hessian estimates the covariance.
covariance = np.linalg.inv(mg.hessian(negative_log_likelihood)(fit.x, counts))
errors = np.sqrt(np.diag(covariance))
for (name, true), rate, error in zip(TRUE.items(), fit.x, errors, strict=True):
    print(f"{name:9} {rate:.4f} ± {error:.4f} a day (true: {true})")

# So does the Hessian give an error for anything that is computed from the rates.
R0, slope = mg.value_and_grad(lambda rates: rates[0] / rates[1])(fit.x)
print(f"R0        {R0:.2f} ± {np.sqrt(slope @ covariance @ slope):.2f}")
