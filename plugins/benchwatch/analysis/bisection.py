"""Finds where among ordered images a metric got worse, when any run can mislead. Values are scores (see `scales`).

Both levels and the noise are unknown, so each place is weighed over all that they could be.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchwatch.analysis.noise import LEAST_NOISE

CERTAINTY = 0.95
_NOISES = np.geomspace(LEAST_NOISE, 0.15, 14)
_USUAL_NOISE = 0.01
_SLOW_NODE_SHARE = 0.015
_SLOW_NODE_SPREAD = 0.15
_LARGEST_CHANGE = 1.0
_ODDS_OF_NO_DROP = 0.03
_NOISE_DOUBT = 1.0
_FAST_SHARE = 0.005
_VISIBLE = 3.0

Array = NDArray[np.float64]


class Belief(NamedTuple):
    no_drop: float
    first_bad: list[float]
    """For each image, the probability that it is the first slow one."""
    next_place: int | None
    """The image whose run would tell most; None once it is settled."""


def belief_from(
    runs: Mapping[int, Sequence[float]], images: int, least: float, noise: float | None = None, breadth: int = 1
) -> Belief:
    """`runs` holds each image's scores by its place.

    `noise` is what the series has shown, and `least` is the smallest drop that is sought.
    """
    measured = sorted((place, score) for place, scores in runs.items() for score in scores)
    scores = np.array([score - measured[0][1] for _, score in measured])
    before = np.searchsorted([place for place, _ in measured], np.arange(1, images))
    trust = -0.5 * (np.log(_NOISES / (noise or _USUAL_NOISE)) / (0.4 if noise else _NOISE_DOUBT)) ** 2
    # By noise, by drop or none, by place of the change, and then the five figures of `_evidence`.
    evidence = np.array([_evidence(scores, each, least) for each in _NOISES])[:, :, before]
    odds = evidence[..., 0] + trust[:, None, None] + np.log([[1.0], [_ODDS_OF_NO_DROP * breadth]])
    chances = np.exp(odds - odds.max()) + 1e-200
    moments = (chances[..., None] * evidence[..., 1:]).sum(axis=0) / chances.sum(axis=0)[..., None]
    drop, other = posterior = chances.sum(axis=0) / chances.sum()
    belief = Belief(float(other.sum()), [0.0, *map(float, drop)], None)
    if belief.no_drop >= CERTAINTY:  # One run of each end is never enough to say that they are alike.
        end = min((0, images - 1), key=lambda place: len(runs.get(place, ())))
        return belief._replace(next_place=end if len(runs.get(end, ())) < 2 else None)
    return belief if drop.max() >= CERTAINTY else belief._replace(next_place=_most_telling(posterior, moments))


def _evidence(scores: Array, noise: float, least: float) -> Array:
    """Return the log likelihood, and the mean and mean square of a further run on either side of the change.

    They are given for a drop and for anything else, by the number of runs before the change.
    """
    step = noise / 2
    levels = np.unique(np.round(scores / step)[:, None] + np.arange(-5, 6)) * step
    errors = scores[:, None] - levels
    usual = np.exp(-0.5 * (errors / noise) ** 2) / (noise * math.sqrt(2 * math.pi))
    stray = np.where(errors < 0, 1, _FAST_SHARE) * _SLOW_NODE_SPREAD / (_SLOW_NODE_SPREAD + abs(errors)) ** 2
    early = np.vstack([0 * levels, np.cumsum(np.log(usual + _SLOW_NODE_SHARE * stray), axis=0)])
    late = early[-1] - early
    scale = early.max(axis=1) + late.max(axis=1) + math.log(step)
    early, late = (np.exp(each - each.max(axis=1, keepdims=True)) for each in (early, late))
    # Every order of magnitude of a change is as likely as any other, but nobody bisects a drop that the noise hides.
    falls = levels[:, None] - levels
    sized = step / np.maximum(abs(falls), least) / math.log(_LARGEST_CHANGE / least)
    sized *= falls**8 / (falls**8 + (_VISIBLE * noise) ** 8)
    found = []
    for prior in sized * (falls >= least), np.eye(len(levels)) + sized * (falls < least) / 4:
        sides = early * (late @ prior.T), (early @ prior) * late
        total = sides[0].sum(axis=1) + 1e-300
        moments = [side @ power / total for side in sides for power in (levels, levels**2 + noise**2)]
        found.append(np.stack([np.log(total) + scale, *moments], axis=-1))
    return np.array(found)


def _most_telling(posterior: Array, moments: Array) -> int:
    """Return the image whose result the explanations disagree on most: the one of greatest mutual information."""
    means = moments[..., ::2]
    spreads = np.sqrt(np.maximum(moments[..., 1::2] - means**2, LEAST_NOISE**2))
    likely = posterior > posterior.max() / 100
    results = np.linspace((means - 3 * spreads)[likely].min(), (means + 3 * spreads)[likely].max(), 60)
    spreads = np.maximum(spreads, results[1] - results[0])
    shapes = np.exp(-0.5 * ((results - means[..., None]) / spreads[..., None]) ** 2) + 1e-12
    shapes /= shapes.sum(axis=-1, keepdims=True)

    def at_each_image(by_side: Array) -> Array:
        """Sum over the explanations. An image is on the late side of every change up to its own place."""
        early, late = np.moveaxis((posterior[..., None, None] * by_side).sum(axis=0), 1, 0)
        return np.cumsum(np.vstack([early.sum(axis=0), late - early]), axis=0)

    def entropy(chances: Array) -> Array:
        return np.asarray(-(chances * np.log(np.maximum(chances, 1e-300))).sum(axis=-1, keepdims=True))

    return int(np.argmax(entropy(at_each_image(shapes)) - at_each_image(entropy(shapes))))
