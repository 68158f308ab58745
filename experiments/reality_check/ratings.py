"""Reads two files of ratings into users × items arrays, in which 0 means unrated."""

import numpy as np
import pandas as pd

import recsim_eval

MOST_PAIRS = 20_000_000


def read_pair(chosen, randomised):
    """Over the users and items of the chosen ratings, since no candidate knows any other."""
    own, others = _rows(chosen), _rows(randomised)
    users, items = (pd.Index(np.unique(own[role])) for role in ("user", "item"))
    if len(users) * len(items) > MOST_PAIRS:
        raise recsim_eval.InputError(
            f"{chosen} has {len(users):,} users and {len(items):,} items, and this protocol holds "
            f"up to {MOST_PAIRS:,} pairs. Use a sample of the users."
        )
    pair = []
    for rows in (own, others):
        user, item = users.get_indexer(rows["user"]), items.get_indexer(rows["item"])
        known, ratings = (user >= 0) & (item >= 0), np.zeros((len(users), len(items)))
        ratings[user[known], item[known]] = rows["rating"][known]
        pair.append(ratings)
    if not (pair[1] >= 4).any():
        raise recsim_eval.InputError(
            f"{randomised} has no rating of 4 or more by a user, of an item, that {chosen} has. "
            "Check that the two files use the same ids."
        )
    return pair


def _rows(path):
    log = recsim_eval.read_log(path)
    rows = log.to_pandas().dropna(subset="rating")
    if rows.empty or not rows["rating"].between(1, 5).all():
        raise recsim_eval.InputError(f"{path} needs a column of ratings, all from 1 to 5.")
    return rows.assign(user=log.user_ids[rows["user"]], item=log.item_ids[rows["item"]])
