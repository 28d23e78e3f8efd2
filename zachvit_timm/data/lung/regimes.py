"""SSDA regimes: which view orders and frame shuffles an exam is shown in."""

import functools
import itertools
import math
import re
import zlib
from dataclasses import dataclass

import numpy as np

from ...errors import InputError

ORDERS = 24  # per seed and exam: every order of four views
SSDA10 = (0, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29)
MAX_SEEDS = 100
Variant = tuple[tuple[int, ...], int]  # view order, and the seed of the frame shuffle (0 for none)


@dataclass(frozen=True)
class Regime:
    name: str
    seeds: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Regime":
        name = str(text).strip().lower().removesuffix("-ssda")
        if name in ("vi", "svi", "vis", "random"):
            return cls(name)
        if name == "ssda10":
            return cls(name, SSDA10)
        seeds = tuple(map(int, name.split("_"))) if re.fullmatch(r"0(_[1-9]\d{0,8})*", name) else ()
        if not seeds or len(set(seeds)) < len(seeds) or len(seeds) > MAX_SEEDS:
            raise InputError(
                f"SSDA regime {text!r} is not VI, SVI, VIS, random, ssda10, or 0 followed by up to "
                f"{MAX_SEEDS - 1} different seeds, as in 0_2_3."
            )
        return cls(name, seeds)

    def variants(self, views: int, exam: str, balance: bool = True) -> list[Variant]:
        """With `balance`, an exam that has fewer than 24 orders repeats them, so that all exams weigh the same."""
        if self.name in ("vi", "svi"):
            return [((view,), 2 if self.name == "svi" else 0) for view in range(views)]
        if not self.seeds:
            return [(tuple(range(views)), 0)]
        return [(order, seed) for seed in self.seeds for order in _orders(views, exam, seed, balance)]


@functools.lru_cache(4096)
def _orders(views: int, exam: str, seed: int, balance: bool) -> list[tuple[int, ...]]:
    if math.factorial(views) <= ORDERS:
        every = list(itertools.permutations(range(views)))
        return every * (ORDERS // len(every)) if balance else every
    rng = np.random.default_rng([seed, zlib.crc32(exam.encode())])
    drawn = {tuple(range(views)): None}
    while len(drawn) < ORDERS:
        drawn[tuple(rng.permutation(views).tolist())] = None
    return list(drawn)


def random_variant(views: int, rng: np.random.Generator) -> Variant:
    return tuple(rng.permutation(views).tolist()), int(rng.integers(1, 2**31))
