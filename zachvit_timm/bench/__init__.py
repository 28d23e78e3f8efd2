"""Benchmarks of models."""

from ..lazy import lazy_names

__getattr__ = lazy_names(__name__, speed="efficiency", bench="sweep", read_suite="suite", leaderboard="board")
