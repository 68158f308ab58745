"""Random numbers keyed by identity, never by the order in which they are drawn.

Kernels get the numbers of `Stream.uniform`, bit for bit: they `join` the keys into a word, and then
draw a `uniform` from a stream.
"""

import hashlib
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import helper, lean_kernel

_Word = TypeVar("_Word", np.uint64, NDArray[np.uint64])


def _mix(word: _Word) -> _Word:
    """SplitMix64's finaliser: a bijection in which every bit affects every other. In place."""
    word ^= word >> np.uint64(30)
    word *= np.uint64(0xBF58476D1CE4E5B9)
    word ^= word >> np.uint64(27)
    word *= np.uint64(0x94D049BB133111EB)
    word ^= word >> np.uint64(31)
    return word


@dataclass(frozen=True)
class Stream:
    """A named source of randomness. The same keys always give the same number.

    >>> clicks = Stream.from_seed(7).child("click")
    >>> bool(clicks.uniform([3, 4], 10)[1] == clicks.uniform(4, 10))
    True
    """

    key: int

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        return cls(0).child(seed)

    def child(self, name: str | int) -> Self:
        """An independent stream, the same one whenever it is asked for by this name."""
        text = f"{self.key}/{name}".encode(errors="surrogatepass")
        return type(self)(int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little"))

    def uniform(self, *keys: ArrayLike) -> Floats:
        """A number strictly between 0 and 1 for each broadcast combination of integer keys."""
        word = np.zeros((), np.uint64)
        with np.errstate(over="ignore"):
            for key in keys:
                counter = np.asarray(key).astype(np.uint64) + np.uint64(1)
                word = _mix(word + counter * np.uint64(0x9E3779B97F4A7C15))
            word = _mix(word ^ np.uint64(self.key))
        return ((word >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52

    def of_pairs(self, users: Ints, items: Ints) -> Floats:
        """`uniform(users, items)` for two long arrays, by a kernel.

        >>> stream, users, items = Stream.from_seed(7), np.array([3, 4]), np.array([9, 0])
        >>> np.array_equal(stream.of_pairs(users, items), stream.uniform(users, items))
        True
        """
        draws = np.empty(len(users))
        _draw_pairs(users.astype(np.int64), items.astype(np.int64), np.uint64(self.key), draws)
        return draws

    def generator(self) -> np.random.Generator:
        """A fresh numpy generator, for one self-contained job such as fitting a model."""
        return np.random.default_rng(self.key)


_compiled_mix = helper(_mix)


@helper
def join(word: np.uint64, key: int) -> np.uint64:
    return _compiled_mix(word + np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15))


@helper
def word_of(key: int) -> np.uint64:
    return join(np.uint64(0), key)


@helper
def uniform(word: np.uint64, stream: np.uint64) -> float:
    return float(np.int64(_compiled_mix(word ^ stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@lean_kernel
def _draw_pairs(users: Ints, items: Ints, stream: np.uint64, draws: Floats) -> None:
    for pair in range(len(draws)):
        draws[pair] = uniform(join(word_of(users[pair]), items[pair]), stream)
