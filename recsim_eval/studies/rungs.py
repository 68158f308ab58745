"""How far a study is tied to reality, and so what its verdict can claim."""

from collections.abc import Iterable
from typing import NamedTuple

from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.studies.scoring import Record


class Rung(NamedTuple):
    title: str
    sentence: str
    draws: bool = False  # whether replicates are draws of one real world


RUNGS = {
    "invented": Rung(
        "Offline scores against online results, in an invented world",
        "Evidence: an invented world and a simulated log. It shows how a mechanism works, not "
        "what your users will do.",
    ),
    "calibrated": Rung(
        "Offline scores against online results, in a world calibrated to your log",
        "Evidence: a simulated log from a calibrated world, whose invented users match your log's "
        "totals. It shows how a mechanism works at your scale, not which recommender to ship.",
    ),
    "twin": Rung(
        "Which recommender is likely to work, in a twin of your log?",
        "Evidence: a simulated log from a twin of your own users and items. It says what is "
        "likely to work for you, and only an A/B test can confirm it.",
        draws=True,
    ),
    "matrix": Rung(
        "Offline scores against online results, on real people's answers",
        "Evidence: a simulated log from a matrix world, where tastes are real people's answers "
        "and visits are invented. It shows whether a method is right about those people.",
    ),
}


def evidence(rung: str, unrecorded: Iterable[str]) -> Record:
    """The summary's `evidence`."""
    return {
        "rung": rung,
        "sentence": RUNGS[rung].sentence,
        "title": RUNGS[rung].title,
        "unrecorded": sorted(set(unrecorded), key=list(OUTCOMES).index),
    }


def no_advice(outcome: str) -> str:
    return (
        f"The source data does not record {OUTCOMES[outcome].label}, so there is no advice on it: "
        "its figures come from the simulator's assumptions."
    )
