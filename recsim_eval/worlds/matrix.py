"""A world whose truth is real people's answers to every item."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from scipy.special import logit

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Catalogue, blank_log
from recsim_eval.core.stream import Stream
from recsim_eval.readers.table import Field, Table, read_table
from recsim_eval.worlds.catalogue import draw_releases
from recsim_eval.worlds.invented import log_normal_activity
from recsim_eval.worlds.population import People, draw_arrivals
from recsim_eval.worlds.responses import LogOdds, Unchanging
from recsim_eval.worlds.spec import Matrix, WorldSpec

_FIELDS = {
    "user": Field("id"),
    "item": Field("id"),
    "rating": Field("number", required=False, blanks=True),
}


@dataclass(frozen=True)
class Answers:
    """The file's pairs, as sorted keys: user × items + item."""

    user_ids: Array
    item_ids: Array
    pairs: Ints
    liked: Bools
    rating: Floats  # NaN if the file has none


@dataclass(frozen=True)
class MatrixResponses(Unchanging):
    """A liked item attracts and pleases. Any other does neither."""

    answers: Answers
    spec: Matrix
    conversion_rate: float

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        answers, spec = self.answers, self.spec
        asked = users[:, None].astype(np.int64) * len(answers.item_ids) + items
        place = np.minimum(np.searchsorted(answers.pairs, asked), len(answers.pairs) - 1)
        found = answers.pairs[place] == asked
        liked = found & answers.liked[place]
        return LogOdds(
            click=np.where(liked, logit(spec.click_if_liked), logit(spec.click_otherwise)),
            satisfaction=np.where(liked, np.inf, -np.inf),
            conversion=np.where(liked, logit(self.conversion_rate), -np.inf),
            rating=np.where(found, answers.rating[place], self._lowest_rating),
            seconds=np.full(items.shape, np.nan),
        )

    @cached_property
    def _lowest_rating(self) -> float:
        answers = self.answers
        return float(answers.rating.min()) if not answers.liked.all() else np.nan


def matrix_people(spec: WorldSpec, matrix: Matrix, stream: Stream) -> People:
    """The answers are the same in every replicate. Who comes when is drawn afresh."""
    answers, users = read_answers(matrix), stream.child("users")
    catalogue = Catalogue.unknown(spec.items)
    if not spec.catalogue.lifetime_days:  # with one, all are there at first, and copies follow
        catalogue = catalogue._replace(release_time=draw_releases(spec, 0, stream.child("items")))
    activity = log_normal_activity(spec.visits, spec.users, users.child("shape").generator())
    return People(
        blank_log(answers.user_ids, answers.item_ids, catalogue),
        spec.visits.per_day * activity,
        draw_arrivals(spec, users),
        MatrixResponses(answers, matrix, spec.conversions.rate),
    )


def read_answers(matrix: Matrix) -> Answers:
    path = matrix.location
    version = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
    return _read(path, version, matrix.liked_from, matrix.missing, tuple(matrix.columns.items()))


@lru_cache(maxsize=1)
def _read(
    path: Path,
    version: object,
    liked_from: float | None,
    missing: str,
    columns: tuple[tuple[str, str], ...],
) -> Answers:
    table = read_table(path, _FIELDS, columns=dict(columns))
    frame = table.frame
    (user, user_ids), (item, item_ids) = (_shuffled(table, role) for role in ("user", "item"))
    if min(len(user_ids), len(item_ids)) < 2:
        raise InputError(f"{table.label} needs at least 2 users and 2 items.")
    twice = (frame.duplicated(["user", "item"]) & ~frame.duplicated()).to_numpy()
    table.refuse("item", twice, ", which an earlier row rates differently for the same user.")
    rating = frame["rating"].to_numpy() if "rating" in frame else np.full(len(frame), np.nan)
    answered = ~np.isnan(rating) if "rating" in frame else np.ones(len(frame), bool)
    pairs, first = np.unique((user * len(item_ids) + item)[answered], return_index=True)
    rating = rating[answered][first]
    if missing == "refused" and len(pairs) < (cells := len(user_ids) * len(item_ids)):
        raise InputError(
            f"{table.label} answers {len(pairs):,} of the {cells:,} pairs of its users and items. "
            "If an absent pair is truly not liked, set world.matrix.missing to disliked. If people "
            "only rated what they came across, make a twin with `calibrate --twin`."
        )
    if "rating" in frame:
        liked = rating >= (_usual_threshold(rating, table) if liked_from is None else liked_from)
    elif liked_from is not None:
        raise InputError(
            f"{table.label} has no rating to compare with liked_from. Remove that setting if each "
            "row is a like, or name the column with columns: {rating: HEADER}."
        )
    else:
        liked = np.ones(len(pairs), bool)
    if not liked.any():
        raise InputError(f"Nobody in {table.label} likes anything. Lower world.matrix.liked_from.")
    return Answers(user_ids, item_ids, pairs, liked, rating)


def _shuffled(table: Table, role: str) -> tuple[Ints, Array]:
    """Codes and ids in an order that says nothing, since tied scores go to the lower index."""
    column = table.frame[role].cat.remove_unused_categories()
    ids = np.asarray(column.cat.categories, object)
    order = np.argsort(ids)[Stream(0).child(role).generator().permutation(len(ids))]
    return np.argsort(order)[column.cat.codes], ids[order]


def _usual_threshold(rating: Floats, table: Table) -> float:
    if np.isin(rating, (-1, 0, 1)).all():
        return 1
    if rating.max() == 5 and np.isin(2 * rating, np.arange(11)).all():
        return 4
    raise InputError(
        f"{table.label} has ratings from {rating.min():g} to {rating.max():g}. Set "
        "world.matrix.liked_from to the least that counts as a like."
    )
