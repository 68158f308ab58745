"""A Markov chain with fixed scores, so that it is judged once a user, as the others are."""

import numpy as np
from scipy.sparse import csr_matrix


class LastFew:
    """What others rated next after each of the user's last five items."""

    def fit(self, log, rng):
        rows = log.to_pandas()
        after = rows.assign(next=rows.groupby("user")["item"].shift(-1)).dropna(subset="next")
        steps = np.ones(len(after)), (after["item"], after["next"].astype(int))
        self.followers = csr_matrix(steps, (log.n_items, log.n_items))
        last = rows.groupby("user").tail(5)
        cells = np.ones(len(last)), (last["user"], last["item"])
        self.last = csr_matrix(cells, (log.n_users, log.n_items))
        self.popularity = np.bincount(rows["item"], minlength=log.n_items) / len(rows)
        return self

    def score(self, users):
        return (self.last[users] @ self.followers).toarray() + self.popularity
