"""The quantities that a calibrated config is built from."""

from dataclasses import dataclass, field

from recsim_eval.calibration.dials import Dial, Values
from recsim_eval.calibration.exposure import Logger
from recsim_eval.calibration.source import Real
from recsim_eval.calibration.statistics import Statistics
from recsim_eval.calibration.tastes import Groups
from recsim_eval.core.arrays import Floats


@dataclass
class Plan:
    """Every quantity that the config is built from: measured, assumed, or still to be tuned."""

    real: Real
    targets: Statistics
    share: float  # of the whole log
    measured: Values = field(default_factory=dict)
    guessed: Values = field(default_factory=dict)
    dials: dict[str, Dial] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    groups: Groups = field(init=False)
    logger: Logger = field(init=False)
    log_activity: Floats = field(init=False)
    appeal: Floats = field(init=False)

    def assume(self, sentence: str, values: Values) -> None:
        self.assumed.append(sentence)
        self.guessed |= values

    @property
    def fixed(self) -> Values:
        return self.guessed | self.measured
