"""The delta method and the table of outcomes, which other rooms use too."""

from typing import get_args

import numpy as np
import pytest

from recsim_eval.core.estimate import linearise, linearise_groups, standard_error
from recsim_eval.core.outcomes import OUTCOMES, OutcomeName


def test_residuals_give_the_gradient_formula_alone_in_groups_and_with_padding():
    rng = np.random.default_rng(0)
    views = rng.integers(1, 30, 50)
    clicks = rng.binomial(views, 0.3)
    gradient = np.array([1, -clicks.mean() / views.mean()]) / views.mean()
    error = pytest.approx(np.sqrt(gradient @ np.cov(clicks, views) @ gradient / 50))
    assert standard_error(linearise(clicks, views)[1]) == error
    padded = np.pad(clicks, (0, 9)), np.pad(views, (0, 9))
    assert standard_error(linearise(*padded)[1], units=50) == error
    ratios, residuals = linearise_groups(*padded, np.arange(59) // 50, 2)
    assert ratios == pytest.approx([clicks.sum() / views.sum(), np.nan], nan_ok=True)
    assert standard_error(residuals[:50]) == error


def test_a_config_can_name_every_outcome():
    assert get_args(OutcomeName) == tuple(OUTCOMES)
