"""The estimators, as pure functions from evidence to per-user terms."""

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.ope.evidence import Evidence, Terms

_BANDS = (4.0, 32.0)
# The relative error expected of the model's form, before the noise in its fit.
_MODEL_ERROR, _IMPERSONAL_MODEL_ERROR = 0.1, 0.3
_SURPRISING = 2.0  # standard errors


def typical_step(evidence: Evidence, weight: Floats) -> float:
    """The size of a weighted reward, averaged over the places where one could have come."""
    mass = weight * evidence.examination
    return evidence.typical_reward * float(mass @ weight / mass.sum()) if mass.any() else np.inf


def _weighing(evidence: Evidence, rewards: Floats) -> Terms:
    """Σ rewards·w, with the variance that comes from rewards and not from what was shown."""
    weight, variance = evidence.weight, evidence.variance
    unseen = (weight - 1) ** 2 @ (variance - (evidence.reward - evidence.predicted) ** 2)
    return Terms(
        evidence.per_unit(weight * rewards),
        evidence.shown,
        weight,
        typical_step(evidence, weight),
        due_variance=float(weight**2 @ variance),
        due_total=float(weight @ evidence.predicted),
        unseen_variance=max(float(unseen), 0),
    )


def weighted(evidence: Evidence) -> Terms:
    """Σ c·w"""
    terms, weight = _weighing(evidence, evidence.reward), evidence.weight
    of_showings = max(float(weight * (weight - 1) @ evidence.predicted**2), 0)
    return terms._replace(due_variance=terms.due_variance + of_showings)


def clipped(evidence: Evidence) -> Terms:
    """Σ c·min(w, cap)"""
    return weighted(evidence._replace(weight=np.minimum(evidence.weight, evidence.cap)))


def normalised_by_rows(evidence: Evidence) -> Terms:
    """Σ c·w / Σ w"""
    return _normalised(evidence, evidence.per_unit(evidence.weight))


def normalised_by_looks(evidence: Evidence) -> Terms:
    """(mean θ) · Σ c·w / Σ w·θ"""
    looks = evidence.per_unit(evidence.weight * evidence.examination)
    mean_examination = evidence.looks.sum() / evidence.shown.sum() if looks.any() else 1.0
    return _normalised(evidence, looks / mean_examination)


def _normalised(evidence: Evidence, denominator: Floats) -> Terms:
    return _weighing(evidence, evidence.reward)._replace(denominator=denominator)


def direct(evidence: Evidence) -> Terms:
    """Σ over all items of e_π·r̂"""
    terms = Terms(evidence.direct, evidence.shown, evidence.weight, 0.0, evidence.model_variance)
    return terms._replace(due_total=float(evidence.direct.sum()))


def doubly_robust(evidence: Evidence) -> Terms:
    """dm + Σ w·(c − θ·r̂)"""
    terms = _weighing(evidence, evidence.reward - evidence.predicted)
    due = float(evidence.direct.sum())
    return terms._replace(numerator=evidence.direct + terms.numerator, due_total=due)


def switched(evidence: Evidence) -> Terms:
    """dm + Σ w·(c − θ·r̂) over the rows with w ≤ cap"""
    light = evidence.weight * (evidence.weight <= evidence.cap)
    total = float(evidence.direct.sum())
    modelled = 1 - float(light @ evidence.predicted) / total if total else 0.0
    extra = modelled**2 * evidence.model_variance
    terms = doubly_robust(evidence._replace(weight=light))
    return terms._replace(weight=evidence.weight, extra_variance=extra)


def shrunk(evidence: Evidence) -> Terms:
    """The doubly robust estimate, with each band of weights trusted as far as its noise allows.

    A band's correction is scaled by doubt / (doubt + noise), which minimises the squared error.
    Doubt is the variance of the model's error there, and noise that of the correction.
    """
    weight, total = evidence.weight, float(evidence.direct.sum())
    if not total or not np.isfinite(evidence.typical_reward):
        return doubly_robust(evidence)
    band, mass = np.digitize(weight, _BANDS), weight * evidence.predicted
    error = _MODEL_ERROR if evidence.personal else _IMPERSONAL_MODEL_ERROR
    relative_doubt = error**2 + evidence.model_variance / total**2
    expected = np.bincount(band, mass).astype(float)
    noise = np.bincount(band, weight**2 * evidence.variance)
    surprise = np.bincount(band, weight * evidence.reward) - expected
    # A correction far beyond its own noise shows the model to be worse than was thought.
    doubt = np.maximum(relative_doubt * expected**2, surprise**2 - _SURPRISING**2 * noise)
    trust = doubt / np.maximum(doubt + noise, 1e-300)
    terms = doubly_robust(evidence._replace(weight=weight * trust[band]))
    unchecked = relative_doubt * (total - trust @ expected) ** 2
    # The diagnostics keep the full weights, which show how little the log says on its own.
    return terms._replace(weight=weight, extra_variance=max(unchecked, (1 - trust) ** 2 @ doubt))
