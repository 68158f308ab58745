"""A study's world as a Gymnasium environment. An episode is one user's session."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from recsim_eval.config.document import ConfigSource
from recsim_eval.config.load import read_document, validate
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.requests import RECENT_CLICKS
from recsim_eval.core.serving import Reactions
from recsim_eval.core.stream import Stream
from recsim_eval.gym.lanes import Lanes
from recsim_eval.policies.spec import Uniform
from recsim_eval.recommenders.baselines import Popularity
from recsim_eval.studies.logging_period import start_production
from recsim_eval.studies.scoring import replicate_stream

Observation = dict[str, Any]

_REWARDS: dict[str, Callable[[Reactions], Array]] = {
    "click": lambda reactions: reactions.clicked,
    "conversion": lambda reactions: reactions.clicked & ~np.isnan(reactions.conversion_time),
    "revenue": lambda reactions: reactions.revenue,
}
# With fewer, a copy of the world would reach midnight before its keen users had had their turns.
_USERS_PER_LANE = 8
_LARGE = 2**31 - 1


class _Shared:
    """What the two environments have in common."""

    def __init__(
        self, config: ConfigSource, overrides: Mapping[str, Any] | None, replicate: int, reward: str
    ) -> None:
        if reward not in _REWARDS:
            raise InputError(f'The reward cannot be "{reward}". {suggest(reward, _REWARDS)}')
        study = validate(read_document(config, overrides), log_only=True)
        if replicate not in range(study.replicates):
            raise InputError(
                f"replicate must be from 0 to {study.replicates - 1}, not {replicate!r}. "
                "Raise `replicates` for more worlds."
            )
        idle = study.logging.model_copy(update={"policy": Uniform(), "recommender": Popularity()})
        stream = replicate_stream(study.seed, int(replicate))
        platform = start_production(study.model_copy(update={"logging": idle}), stream).platform
        self._lanes_of = partial(Lanes, platform, study.logging.days + study.online.days)
        self._reward, self._copies, known = (
            _REWARDS[reward],
            list[Lanes](),
            platform.world.blank_log,
        )
        self.users, self.items = known.users, known.items

        count = partial(spaces.Box, 0, _LARGE, ())
        parts: dict[str, spaces.Space[Any]] = {
            "user": spaces.Discrete(known.n_users),
            "time": count(np.float64),
            "session": count(np.int64),
            "step": count(np.int64),
            "recent": spaces.Box(-1, known.n_items - 1, (RECENT_CLICKS,), np.int32),
        }
        if platform.world.context(np.zeros(0, np.int64)):
            parts |= {"device": spaces.Discrete(2), "hour": spaces.Discrete(24)}
        self._seen = spaces.Dict(parts)
        self._slate = spaces.MultiDiscrete([known.n_items] * platform.slate_size)

    def _begin(self, n_lanes: int, seed: int | None, rng: np.random.Generator) -> Observation:
        """A seed starts the world again. Otherwise it goes on, with the next users."""
        n_copies = -(-n_lanes // max(1, len(self.users) // _USERS_PER_LANE))
        sizes = [len(part) for part in np.array_split(np.arange(n_lanes), n_copies)]
        if seed is None and self._copies:
            for copy, size in zip(self._copies, sizes, strict=True):
                copy.begin(np.arange(size))
        else:
            luck = Stream.from_seed(int(rng.integers(2**62))).child("gym")
            self._copies = [self._lanes_of(size, luck.child(n)) for n, size in enumerate(sizes)]
        return self._observation()

    def _observation(self) -> Observation:
        return {
            name: np.concatenate([copy.observation[name] for copy in self._copies])
            for name in self._seen
        }

    def _serve(self, actions: Ints) -> tuple[Observation, Floats, Bools, Bools, dict[str, Any]]:
        if not self._copies:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        parts = np.array_split(actions, len(self._copies))
        turns = [
            one.step(part, self._reward) for one, part in zip(self._copies, parts, strict=True)
        ]
        columns = map(np.concatenate, zip(*turns, strict=True))
        served, slates, clicked, rewards, terminated, truncated = columns
        info = {"slate": slates, "_slate": served, "clicked": clicked, "_clicked": served.copy()}
        return self._observation(), rewards, terminated, truncated, info

    def _checked(self, action: Any, shape: tuple[int, ...]) -> Ints:
        items, n_items = np.asarray(action), len(self.items)
        if items.shape != shape or items.dtype.kind not in "iu":
            raise InputError(
                f"An action must be item indices of shape {shape}, not {items.dtype} of shape "
                f"{items.shape}."
            )
        if (bad := (items < 0) | (items >= n_items)).any():
            raise InputError(f"There is no item {items[bad][0]}: they run from 0 to {n_items - 1}.")
        return items.astype(np.int32).reshape(-1, shape[-1])


class SlateEnv(_Shared, gymnasium.Env[Observation, Ints]):
    def __init__(
        self,
        config: ConfigSource = "quickstart",
        *,
        overrides: Mapping[str, Any] | None = None,
        replicate: int = 0,
        reward: str = "click",
        render_mode: None = None,
    ) -> None:
        super().__init__(config, overrides, replicate, reward)
        self.observation_space, self.action_space = self._seen, self._slate

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        return self._only(self._begin(1, seed, self.np_random)), {}

    def step(self, action: Ints) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        seen, reward, terminated, truncated, info = self._serve(
            self._checked(action, self._slate.nvec.shape)
        )
        told = {name: info[name][0] for name in ("slate", "clicked")}
        return self._only(seen), float(reward[0]), bool(terminated[0]), bool(truncated[0]), told

    def _only(self, seen: Observation) -> Observation:
        return {
            name: values[0] if isinstance(self._seen[name], spaces.Discrete) else values[0, ...]
            for name, values in seen.items()
        }


class SlateVectorEnv(_Shared, VectorEnv[Observation, Ints, Any]):
    def __init__(
        self,
        num_envs: int = 1,
        config: ConfigSource = "quickstart",
        *,
        overrides: Mapping[str, Any] | None = None,
        replicate: int = 0,
        reward: str = "click",
        render_mode: None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}.")
        super().__init__(config, overrides, replicate, reward)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = self._seen, self._slate
        self.observation_space = batch_space(self._seen, num_envs)
        self.action_space = batch_space(self._slate, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if options and "reset_mask" in options:
            raise InputError("reset_mask is not supported: a finished session resets by itself.")
        super().reset(seed=seed)
        return self._begin(self.num_envs, seed, self.np_random), {}

    def step(self, actions: Ints) -> tuple[Observation, Floats, Bools, Bools, dict[str, Any]]:
        return self._serve(self._checked(actions, (self.num_envs, len(self._slate))))
