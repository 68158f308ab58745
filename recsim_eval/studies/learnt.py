"""The `learnt` recommender: the real ranker's lists, moved by how the simulated clicks differ."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_matrix, diags

from recsim_eval.behaviour.twin.parts import RankedLists, RankedSlates
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.log import Catalogue, Log
from recsim_eval.core.protocols import Model
from recsim_eval.engine.platform import Platform
from recsim_eval.recommenders.outside import Precomputed
from recsim_eval.recommenders.scorers import Sparse
from recsim_eval.studies.precomputed import Listed
from recsim_eval.studies.reaction import Retrained, evenly, pairs_in
from recsim_eval.worlds.spec import Twin
from recsim_eval.worlds.twin.folder import Reaction, StoredTwin


def learnt_ranker(config: StudyConfig, log: Log, platform: Platform) -> Model:
    """What the real ranker would have had at this point of its log, had the clicks been `log`'s.

    Lists from a file were made after the real clicks, and cannot follow simulated ones. Beside them
    the ranker does not either, or it would leave them fresh items that it really used up.
    """
    twin, days, world = config.world.twin, config.logging.days, platform.world
    assert twin is not None
    stored = StoredTwin.open(twin.location)
    about, catalogue = stored.about, world.blank_log.catalogue
    merit, overall = _real_lists(stored, platform.time, days, catalogue, world.copy_of)
    if about.reaction is None:
        return Listed(merit, overall - 1.0)
    period = int(_period(stored, np.array(platform.time / days)))
    if any(isinstance(part, Precomputed) for part in config.recommenders()):
        past = stored.log.before(period * stored.log.end / about.periods)
        gone = pairs_in(ItemSets.barred_by(past), len(overall))
        return Listed(csr_matrix(merit - merit.multiply(gone)), overall - 1.0)
    slates = stored.part(f"habit slates.{period}", RankedSlates).of_user
    if not period or not about.reaction.weights:
        return Listed(csr_matrix(diags(slates + 1.0) @ merit), overall)
    simulated = Retrained.on(log, period * days / about.periods, about.reaction.weights)
    real = _on_real_log(twin, stored.digest, period)
    return _Reacting(merit, overall, slates, about.reaction, real, simulated)


def _period(stored: StoredTwin, elapsed: Floats) -> Ints:
    """From a share of the log's length. After the log, the ranker stays in its last period."""
    periods = stored.about.periods
    return np.asarray(np.clip(elapsed * periods + 1e-6, 0, periods - 1), int)


def _real_lists(
    stored: StoredTwin, time: float, days: float, catalogue: Catalogue, copy_of: Ints
) -> tuple["csr_matrix[np.float64]", Floats]:
    """The real ranker's merit for each pair that it showed, and for each item, at this time.

    An item that copies a real one ranks as that one did at the same age.
    """
    about, n = stored.about, len(copy_of)
    release = np.nan_to_num(catalogue.release_time, neginf=0, posinf=0)
    period = _period(stored, (time - release + release[copy_of]) / days)
    merit, overall = csr_matrix((about.users, n)), np.zeros(n)
    for own in np.unique(period[catalogue.live(time)]):
        lists = stored.part(f"habit.{own}", RankedLists)
        real = csr_matrix((lists.merit, (lists.user, lists.item)), (about.users, about.items))
        merit += real[:, copy_of] @ diags(1.0 * (period == own))
        overall[period == own] = lists.overall[copy_of[period == own]]
    return merit, overall


@lru_cache(maxsize=3)
def _on_real_log(twin: Twin, digest: str, period: int) -> Retrained:
    stored = StoredTwin.open(twin.location)
    assert stored.about.reaction is not None
    time = period * stored.log.end / stored.about.periods
    return Retrained.on(stored.log, time, stored.about.reaction.weights)


class _Reacting(Sparse):
    """Real merit, less what models of the real clicks explain, plus the same of the simulated.

    What is left of a user's merit is partly the luck of a few slates, so it is shrunk towards what
    is left for everyone. Their scores are then scaled so that an item which neither they nor the
    models had on a list scores as it does for everyone.
    """

    def __init__(
        self,
        merit: "csr_matrix[np.float64]",
        overall: Floats,
        slates: Ints,
        reaction: Reaction,
        real: Retrained,
        simulated: Retrained,
    ) -> None:
        self._merit, self._overall, self._slates = merit, overall, slates
        self._reaction, self._real, self._simulated = reaction, real, simulated
        self._barred = pairs_in(real.barred, len(overall))
        users = evenly(np.arange(len(slates)))
        could_see = len(users) - self._barred[users].sum(axis=0)
        explained = self._explained(real, users).sum(axis=0) / np.maximum(could_see, 1)
        self._usual = np.asarray(explained).ravel()
        self.rest = overall - self._usual

    def own(self, users: Ints) -> "csr_matrix[np.float64]":
        slates, merit = self._slates[users].astype(float), self._merit[users]
        real = self._explained(self._real, users) + self._barred[users] @ diags(self._usual)
        shown = diags(slates + 1) @ merit - merit.sign() @ diags(self._overall)
        prior, simulated = self._reaction.prior_slates, self._explained(self._simulated, users)
        gain = shown - diags(slates) @ real + diags(slates + prior) @ simulated
        scores = csr_matrix(gain / prior)
        scores.data += self.rest[scores.indices]
        return scores

    def _explained(self, models: Retrained, users: Ints) -> "csr_matrix[np.float64]":
        by_place = np.array(self._reaction.by_place)
        first, *others = (
            models.merit(name, users, weight * by_place)
            for name, weight in self._reaction.weights.items()
        )
        explained = sum(others, first)
        shape = len(users), len(self._overall)  # with the items that arrive after the real log
        return csr_matrix((explained.data, explained.indices, explained.indptr), shape)
