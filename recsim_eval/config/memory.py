"""How much memory a config will need, worked out before anything is drawn."""

from contextlib import suppress
from math import ceil
from pathlib import Path

import psutil

from recsim_eval.config.study import StudyConfig

GIB = 2**30
_PROGRAM_BYTES = 0.4 * GIB


def machine_bytes() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def slates_per_day(config: StudyConfig) -> float:
    world = config.world
    return world.users * world.visits.per_day * world.sessions.slates


def bytes_needed(config: StudyConfig, log_only: bool) -> dict[str, float]:
    """For one replicate, by what takes it."""
    world, logging = config.world, config.logging
    depth = logging.policy.depth(logging.slate_size)
    day_of_log = slates_per_day(config) * (15 * logging.slate_size + 4 * depth + 50)
    per_user = 200 + 16 * world.dimensions + 8 * world.categories + 4 * depth
    models = logging.recommender.parts() if log_only else config.recommenders()
    # The logger's earlier models are kept for replays. Vectors are held twice, to search them.
    refits = ceil(logging.days / (logging.retrain_days or logging.days)) * (depth > 0)
    held = [*models, *logging.recommender.parts() * refits]
    vectors = sum(getattr(model, "factors", 0) + 2 for model in held)
    needs = {
        "the program": _PROGRAM_BYTES,
        "users": world.users * (per_user + 4 * vectors),
        "items": config.items_drawn
        * ((300 if log_only else 900) + 8 * world.dimensions + 8 * vectors),
        "items × items models": sum(model.quadratic_bytes(config.items_drawn) for model in models),
        "the log": day_of_log * (2 + 1.2 * max(logging.days, logging.warmup_days)),
    }
    if log_only:
        period = logging.retrain_days or logging.days
        last_refit_day = (logging.days - 1) // period * period * (depth > 0)
        kept_days = last_refit_day * (0.1 if logging.recommender.clicks_suffice else 1.3)
        return {**needs, "the log": day_of_log * (3 + max(kept_days, logging.warmup_days))}
    test: float = world.users * (200 * config.online.days + 500 * len(config.candidates))
    if config.online.retrain_days:
        test += 3 * day_of_log * (logging.days + config.online.days)
    test_rows = slates_per_day(config) * logging.days * logging.slate_size / 2
    estimators = 330 * min(test_rows, config.offline.estimator_rows) * bool(config.offline.rewards)
    return {**needs, "the estimators": estimators, "the A/B test": test}
