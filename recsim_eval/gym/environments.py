"""A study's world as a Gymnasium environment. An episode is one user's session."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from recsim_eval.config.document import ConfigSource
from recsim_eval.config.load import read_document, validate
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.protocols import Reactions
from recsim_eval.core.requests import RECENT_CLICKS
from recsim_eval.core.stream import Stream
from recsim_eval.engine.platform import Platform
from recsim_eval.policies.spec import Uniform
from recsim_eval.recommenders.baselines import Popularity
from recsim_eval.studies.logging_period import start_production
from recsim_eval.studies.scoring import replicate_stream
from recsim_eval.studies.workers import one_thread
from recsim_eval.worlds.mechanisms import DEVICES

Observation = dict[str, Any]

_REWARDS: dict[str, Callable[[Reactions], Array]] = {
    "click": lambda reactions: reactions.clicked,
    "conversion": lambda reactions: reactions.clicked & ~np.isnan(reactions.conversion_time),
    "revenue": lambda reactions: reactions.revenue,
    "time_spent": lambda reactions: reactions.time_spent,
}
# With fewer, a copy of the world would reach midnight before its keen users had had their turns.
_USERS_PER_LANE = 8
_LARGE = 2**31 - 1


class _Shared:
    """What the two environments have in common."""

    def __init__(
        self,
        config: ConfigSource,
        overrides: Mapping[str, Any] | None,
        replicate: int,
        reward: str,
        most_steps: float = np.inf,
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
        with one_thread():  # as in a study, so that the world is the very same
            platform = start_production(study.model_copy(update={"logging": idle}), stream).platform
        days, known = study.logging.days + study.online.days, platform.world.blank_log
        if reward == "time_spent" and known.time_spent is None:
            raise InputError("The reward time_spent needs world.time_spent to be on.")
        self._lanes_of = partial(Lanes, platform, days, most_steps)
        self._reward, self._copies = reward, list[Lanes]()  # the reward's name, which pickles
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
            stream = Stream.from_seed(int(rng.integers(2**62))).child("gym")
            self._copies = [self._lanes_of(size, stream.child(n)) for n, size in enumerate(sizes)]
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
        reward = _REWARDS[self._reward]
        turns = [one.step(part, reward) for one, part in zip(self._copies, parts, strict=True)]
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
        max_episode_steps: int | None = None,
        render_mode: None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}.")
        # As in `gymnasium.make`, -1 means no limit.
        most_steps = (
            np.inf if max_episode_steps is None or max_episode_steps == -1 else max_episode_steps
        )
        if most_steps < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")
        super().__init__(config, overrides, replicate, reward, most_steps)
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


class Turn(NamedTuple):
    """A row for each lane."""

    served: Bools  # the others began a new session
    slates: Ints
    clicked: Bools
    reward: Floats
    terminated: Bools
    truncated: Bools


class Lanes:
    """Users take free lanes in the order of their visits. After `days` the world starts again."""

    def __init__(
        self, first_morning: Platform, days: int, most_steps: float, n_lanes: int, stream: Stream
    ) -> None:
        self._first_morning, self._days, self._stream = first_morning, days, stream
        self._users, self._steps = np.zeros((2, n_lanes), np.int64)
        self._most_steps = most_steps
        self._start_again()
        self.observation = self._observe(self._users)
        self.begin(np.arange(n_lanes))

    def _start_again(self) -> None:
        self._stream = self._stream.child("next")
        platform = self._first_morning
        self._platform = replace(platform.fork(), world=platform.world.stand_ins(self._stream))
        self._queue, self._busy = np.zeros(0, np.int64), np.zeros(len(self._users), bool)

    def begin(self, lanes: Ints) -> None:
        """Start a session in each of these lanes. Any that was under way there is put off."""
        self._busy[lanes] = False
        if not self._fill_queue(len(lanes), self._days):
            self._start_again()
            self._fill_queue(len(lanes), np.inf)
        self._users[lanes], self._queue = self._queue[: len(lanes)], self._queue[len(lanes) :]
        self._busy[lanes], self._steps[lanes] = True, 0
        for name, values in self._observe(self._users[lanes]).items():
            self.observation[name][lanes] = values

    def _fill_queue(self, length: int, last_day: float) -> bool:
        platform = self._platform
        while len(self._queue) < length:
            requesting = platform.world.will_request(platform.everyone, platform.time + 1)
            requesting[self._users[self._busy]] = False
            waiting = np.flatnonzero(requesting)
            self._queue = waiting[np.argsort(platform.world.next_request(waiting)[0])]
            if len(waiting) < length:
                if platform.time + 1 >= last_day:
                    return False
                platform.time += 1
                platform.pass_night()
        return True

    def step(self, actions: Ints, reward_of: Callable[[Reactions], Array]) -> Turn:
        platform, served = self._platform, self._busy.copy()
        users, slates = self._users[served], np.full(actions.shape, -1, np.int32)
        slates[served] = shown = self._showable(users, actions[served])
        reactions = platform.world.respond(users, shown)
        clicked, reward = np.zeros(actions.shape, bool), np.zeros(len(actions))
        clicked[served], reward[served] = reactions.clicked, reward_of(reactions).sum(axis=1)
        row, rank = np.nonzero(reactions.clicked)
        platform.history = platform.history.extended(users[row], shown[row, rank])

        seen, terminated = self._observe(users), np.zeros_like(served)
        terminated[served] = over = seen["step"] == 0
        for name, values in seen.items():
            if name != "recent":  # when and how a user will next come is in the future
                values[over] = self.observation[name][terminated]
            self.observation[name][served] = values
        self._busy &= ~terminated
        if not served.all():
            self.begin(np.flatnonzero(~served))
        self._steps += served
        out_of_steps = self._steps >= self._most_steps
        truncated = (~self._busy & ~terminated) | out_of_steps
        self._busy &= ~out_of_steps
        return Turn(served, slates, clicked, reward, terminated, truncated)

    def _showable(self, users: Ints, items: Ints) -> Ints:
        """Without repeated and ineligible items; those below move up."""
        kept = self._platform.eligibility().allows(users, items)
        for rank in range(1, items.shape[1]):
            kept[:, rank] &= (items[:, :rank] != items[:, rank, None]).all(axis=1)
        order = np.argsort(~kept, axis=1, kind="stable")
        return np.take_along_axis(np.where(kept, items, -1), order, axis=1).astype(np.int32)

    def _observe(self, users: Ints) -> dict[str, Array]:
        requests, context = self._platform.requests(users), self._platform.world.context(users)
        names = ("user", "time", "session", "step", "recent")
        observation = {name: np.array(getattr(requests, name)) for name in names}
        if context:
            observation |= {**context, "device": np.searchsorted(DEVICES, context["device"])}
        return observation
