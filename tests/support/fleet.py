"""Seeded nights of a fleet whose images and clusters become slow, with the reruns and controls of a nightly."""

import datetime as dt
import math
import random
from collections import Counter, defaultdict
from typing import NamedTuple

from benchwatch.campaigns.controls import doubts_in, shared
from benchwatch.judging.assess import replay
from benchwatch.judging.controls import is_slow, with_control
from benchwatch.judging.verdicts import doubtful
from tests.support.rows import START, row

CALM_NIGHTS = 20
NEWLY_SLOW = 0.02
BAD_NODES = 0.03


class Fault(NamedTuple):
    cause: str
    first: int
    end: int
    size: float


class Outcomes(NamedTuple):
    has_the_cause: list[bool]
    """For each incident, whether a fault of its cause began within a night of it in all its recipes."""
    right: list[bool]
    """For each incident, whether it has the right cause and first night in all its recipes."""
    true: list[bool]
    """For each incident, whether any of its recipes was slow at all when it was confirmed."""
    found: list[bool]
    """For each fault of each recipe, whether an incident has its cause and first night."""


def image(night):
    return f"demo:{START.date() + dt.timedelta(night)}"


class Fleet:
    """Half of the slowdowns are one recipe's image. The others are a cluster, which slows each recipe unequally."""

    def __init__(self, seed, recipes=30):
        self.rng = rng = random.Random(seed)
        self.clusters = {f"recipe-{number}": "ab"[number % 2] for number in range(recipes)}
        self.noise = {name: rng.choice((0.003, 0.01, 0.015)) for name in self.clusters}
        self.cost = {name: rng.choice((2, 4, 8, 16, 32)) for name in self.clusters}
        self.rows, self.faults, self.hours = defaultdict(list), defaultdict(list), Counter()

    def _break(self, night):
        rng = self.rng
        causes = [("image", [name]) for name in self.clusters]
        causes += [("cluster", [name for name, own in self.clusters.items() if own == each]) for each in "ab"]
        for cause, recipes in causes:
            if night >= CALM_NIGHTS and rng.random() < NEWLY_SLOW / 2:
                end, size = night + rng.randrange(2, 12), rng.uniform(0.05, 0.25)
                for name in recipes:
                    self.faults[name].append(Fault(cause, night, end, size * rng.uniform(0.8, 1.2)))

    def _run(self, recipe, night, build, purpose, **fields):
        rng, when = self.rng, {"image": build, "cluster": night}
        slower = sum(each.size for each in self.faults[recipe] if each.first <= when[each.cause] < each.end)
        slower += rng.gauss(0, self.noise[recipe]) + rng.uniform(0.05, 0.3) * (rng.random() < BAD_NODES)
        self.hours[purpose] += self.cost[recipe] * (night >= CALM_NIGHTS)
        own = {"recipe": recipe, "cluster": self.clusters[recipe], "gpu_hours": self.cost[recipe]}
        return row(image(build), math.exp(slower), date=START.date() + dt.timedelta(night), **own, **fields)

    def night(self, night):
        self._break(night)
        doubts = []
        for recipe in self.clusters:
            rows, first = self.rows[recipe], self._run(recipe, night, night, "nightly")
            rows.append(first)
            found = replay(rows, [], [first])
            if doubtful(found.histories[recipe], found.rows):
                rows.append(self._run(recipe, night, night, "reruns", rerun_of=first.run_id))
                found = replay(rows, [])
            doubts += doubts_in(found.regressions, [first.run_id])
        for doubt in shared(doubts):
            if self._control(doubt, night):
                self._control(doubt, night)

    def _control(self, doubt, night):
        result = self._run(doubt.slow.recipe, night, (doubt.good.date - START.date()).days, "controls")
        was_slow = is_slow(doubt.control, [result])
        for rows in self.rows.values():
            rows[-2:] = [
                with_control(each, result.run_id, was_slow=was_slow) if each.run_id in doubt.control.serves else each
                for each in rows[-2:]
            ]
        return was_slow

    def outcomes(self):
        near, right, true, found = defaultdict(list), defaultdict(list), defaultdict(list), []
        for recipe, rows in self.rows.items():
            faults, named = {(each.cause, each.first) for each in self.faults[recipe]}, set()
            for regression, incident in replay(rows, []).found:
                if (night := regression.confirmed) >= CALM_NIGHTS:
                    named.add(key := (incident.cause, regression.main.first))
                    near[incident.incident_id].append(any((key[0], key[1] + off) in faults for off in (-1, 0, 1)))
                    right[incident.incident_id].append(key in faults)
                    true[incident.incident_id].append(any(own.first <= night < own.end for own in self.faults[recipe]))
            found += [key in named for key in faults]
        return Outcomes(
            *(list(map(all, each.values())) for each in (near, right)), list(map(any, true.values())), found
        )


def fleet_history(seed, nights=70, recipes=30):
    fleet = Fleet(seed, recipes)
    for night in range(nights):
        fleet.night(night)
    return fleet
