"""Simulate the gap between a recommender's offline scores and its A/B test.

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsim_eval.abtest.api.analyse import ABTestResult as ABTestResult
    from recsim_eval.abtest.api.analyse import analyse_abtest as analyse_abtest
    from recsim_eval.api.forecasts import ForecastResult as ForecastResult
    from recsim_eval.api.forecasts import forecast as forecast
    from recsim_eval.api.models import fit as fit
    from recsim_eval.api.studies import Result as Result
    from recsim_eval.api.studies import load as load
    from recsim_eval.api.studies import run as run
    from recsim_eval.api.studies import simulate as simulate
    from recsim_eval.api.sweeps import run_sweep as run_sweep
    from recsim_eval.api.truth import privileged_truth as privileged_truth
    from recsim_eval.api.validation import ValidationResult as ValidationResult
    from recsim_eval.api.validation import validate as validate
    from recsim_eval.calibration.calibrate import Calibration as Calibration
    from recsim_eval.calibration.calibrate import calibrate as calibrate
    from recsim_eval.core.errors import DataWarning as DataWarning
    from recsim_eval.core.errors import InputError as InputError
    from recsim_eval.core.log import Log as Log
    from recsim_eval.offline.api.result import MetricsResult as MetricsResult
    from recsim_eval.offline.api.scoring import metrics as metrics
    from recsim_eval.offline.api.splits import leave_last_out as leave_last_out
    from recsim_eval.offline.api.splits import temporal_split as temporal_split
    from recsim_eval.ope.api.evaluation import EvaluationResult as EvaluationResult
    from recsim_eval.ope.api.evaluation import evaluate as evaluate
    from recsim_eval.readers.logs import read_log as read_log
    from recsim_eval.readers.options import reading as reading

__version__ = "0.2.0"

# Each name loads on first use, which keeps the command line quick to start.
_HOME = {
    "ABTestResult": "abtest.api.analyse",
    "Calibration": "calibration.calibrate",
    "DataWarning": "core.errors",
    "EvaluationResult": "ope.api.evaluation",
    "ForecastResult": "api.forecasts",
    "InputError": "core.errors",
    "Log": "core.log",
    "MetricsResult": "offline.api.result",
    "Result": "api.studies",
    "ValidationResult": "api.validation",
    "analyse_abtest": "abtest.api.analyse",
    "calibrate": "calibration.calibrate",
    "evaluate": "ope.api.evaluation",
    "metrics": "offline.api.scoring",
    "leave_last_out": "offline.api.splits",
    "temporal_split": "offline.api.splits",
    "fit": "api.models",
    "forecast": "api.forecasts",
    "load": "api.studies",
    "privileged_truth": "api.truth",
    "read_log": "readers.logs",
    "reading": "readers.options",
    "run": "api.studies",
    "run_sweep": "api.sweeps",
    "simulate": "api.studies",
    "validate": "api.validation",
}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> object:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
