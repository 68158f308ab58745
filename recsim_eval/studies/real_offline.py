"""On a twin, the candidates' scores on the real log that it was made from."""

import pandas as pd

from recsim_eval.config.study import StudyConfig


def score_on_real_log(config: StudyConfig) -> pd.DataFrame:
    return pd.DataFrame()
