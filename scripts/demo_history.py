"""Sixty nights of made-up results, for `make up` and the dashboard's tests. Their verdicts are really judged."""

import datetime as dt
import json
import random
from collections.abc import Iterator
from typing import Any

from benchwatch.analysis.objectives import with_objectives
from benchwatch.artifacts import open_store
from benchwatch.judging.cache import update
from benchwatch.model.measurement import Measured, Measurement
from benchwatch.model.names import digest
from benchwatch.model.row import TRAINING_POINT, Acceptance, Row
from benchwatch.model.run_state import BisectionProgress
from benchwatch.model.scaling import Stretch, Timeline
from benchwatch.model.serving import Slo
from benchwatch.model.site import Site
from benchwatch.results import open_results

NIGHTS = 60
SLO = Slo(ttft_p99_ms=900, tpot_p99_ms=25)
OUT_OF_MEMORY = (
    "pod train-3 exited with status 1\nLast lines of train-3.log:\n  step 4\n  RESOURCE_EXHAUSTED: Out of memory"
)
# Model, cluster, GPUs, step time, and its factor from each of those nights before the last on.
TRAINERS: dict[str, tuple[str, str, int, float, dict[int, float]]] = {
    "demo-llama70b-maxtext": ("llama3.1-70b", "a3ultra", 256, 20.9, {38: 0.95, 5: 0.99}),
    "demo-llama8b-maxtext": ("llama3.1-8b", "a3ultra", 16, 4.82, {25: 1.05}),
    "demo-llama405b-nemo": ("llama3.1-405b", "a4", 512, 61.3, {}),
    "demo-mixtral-nemo": ("mixtral-8x7b", "a3mega", 64, 7.41, {20: 1.08, 14: 1}),
    "demo-gpt3-nemo": ("gpt3-175b", "a3mega", 256, 14.2, {}),
}
GPUS = {"a3mega": "h100", "a3ultra": "h200", "a4": "b200"}


class Demo:
    def __init__(self, site: Site, today: dt.date) -> None:
        self._site, self._today, self._chance = site, today, random.Random(7)

    def _row(self, recipe: str, ago: int, repeat: int = 0, **fields: Any) -> Row:
        date = self._today - dt.timedelta(ago)
        at, run_id = dt.datetime.combine(date, dt.time(3), dt.UTC), f"{recipe}-{date:%Y%m%d}-{digest(repeat, 12)}"
        made_up = {
            **{"run_id": run_id, "recipe": recipe, "date": date, "listed_at": at, "recorded_at": at, "started_at": at},
            **{"image": f"registry.example.com/{recipe.rpartition('-')[2]}:{date}", "status": "ok", "fingerprint": "a"},
            **{"campaign": "nightly", "comment": "Made up for the demo", "hardware": GPUS[fields["cluster"]]},
            "node_names": [f"node-{number}" for number in sorted(self._chance.sample(range(40), 2))],
        }
        return Row(**made_up | fields)

    def _trained(self, name: str, ago: int, repeat: int = 0, **fields: Any) -> Row:
        model, cluster, gpus, usual, changes = TRAINERS[name]
        factor = [1, *(factor for since, factor in changes.items() if ago <= since and "image" not in fields)][-1]
        seconds = usual * factor * self._chance.gauss(1, 0.003)
        rates = {"tokens_per_s": 2048 * 8192 / seconds, "mfu": 0.52 * usual / seconds}
        known: dict[str, Any] = {
            "kind": "training",
            "model": model,
            "cluster": cluster,
            "gpus": gpus,
            "gpu_hours": gpus * seconds / 90,
        }
        row = self._row(name, ago, repeat, **known, metrics=dict(step_time_s=seconds, **rates), **fields)
        return self._with_steps(row, seconds) if ago < 7 else row

    def _with_steps(self, row: Row, seconds: float) -> Row:
        times = [(n, seconds * (9, 1.6, 1.1, 1)[min(n, 3)] * self._chance.gauss(1, 0.01)) for n in range(30)]
        measured = Measured(points={TRAINING_POINT: Measurement(step_times=times, window_first=5, window_last=29)})
        folder = f"{self._site.artifacts}/{row.recipe}/{row.run_id}"
        open_store(folder).write("notes/measured.json", measured.model_dump_json().encode())
        return row.with_(artifacts_url=folder)

    def training(self) -> Iterator[Row]:
        failures = {("demo-llama405b-nemo", 0), ("demo-llama70b-maxtext", 17), ("demo-llama70b-maxtext", 30)}
        for name, ago in ((name, ago) for name in TRAINERS for ago in range(NIGHTS)):
            row = self._trained(name, ago)
            if (name, ago) in failures:
                yield row.with_(status="failed", reason=OUT_OF_MEMORY, metrics={}, artifacts_url=None)
            elif name != "demo-gpt3-nemo" or ago > 5:
                yield row
            if TRAINERS[name][-1].get(ago, 0) > 0.96 and ago != 14:
                yield self._trained(name, ago, 1, rerun_of=row.run_id)
        for ago, repeat in ((ago, repeat) for ago in (8, 15, 22) for repeat in range(2, 7)):
            image = "registry.example.com/maxtext:v1.2"
            yield self._trained("demo-llama70b-maxtext", ago, repeat, campaign="reproducibility", image=image)

    def _served(self, name: str, ago: int, load: float, slower: float = 1, **fields: Any) -> Row:
        ttft, tpot = (
            (90 + 7 * load) * self._chance.gauss(1, 0.01),
            (7 + 0.2 * load) * self._chance.gauss(slower, 0.005),
        )
        latencies = {"ttft_p50_ms": ttft, "ttft_p99_ms": 1.5 * ttft, "tpot_p50_ms": tpot, "tpot_p99_ms": 1.1 * tpot}
        metrics = dict(output_tokens_per_s=150_000 * load / (ttft + 149 * tpot), **latencies)
        known: dict[str, Any] = {
            "kind": "serving",
            "model": "llama3.1-8b",
            "cluster": "a3ultra",
            "gpus": 2,
            "gpu_hours": 0.1,
        }
        recipe = json.dumps({"slo": SLO.limits})
        return self._row(name, ago, **known, isl=4000, osl=150, metrics=metrics, recipe_json=recipe, **fields)

    def serving(self) -> Iterator[Row]:
        for ago in range(NIGHTS):
            slower = 1.12 if ago < 3 else 1
            sweep = (
                self._served(
                    "demo-llama8b-vllm", ago, level, slower, point=f"isl4000-osl150-c{level}", concurrency=level
                )
                for level in (1, 8, 32, 64, 128)
            )
            yield from with_objectives(list(sweep), SLO)
            yield from self._staged(ago)

    def _staged(self, ago: int) -> Iterator[Row]:
        def at(seconds: int) -> dt.datetime:
            return dt.datetime.combine(self._today - dt.timedelta(ago), dt.time(3), dt.UTC) + dt.timedelta(0, seconds)

        counts = ((0, 330, 1), (332, 480, 2))
        stretches = [
            Stretch(since=at(a), until=at(b), ready={"prefill": n, "decode": 1}, gpus=n + 1) for a, b, n in counts
        ]
        for phase, rate, first, last in (("low", 8, 0, 120), ("medium", 15, 120, 270), ("high", 25, 270, 480)):
            row = self._served(
                "demo-scaling-dynamo", ago, rate, point=phase, phase=phase, phase_number=first, request_rate=rate
            )
            timeline = Timeline(stretches=stretches).model_dump_json()
            yield row.with_(started_at=at(first), ended_at=at(last), replica_timeline=timeline)


def write_demo_history(site: Site, today: dt.date) -> None:
    demo, store = Demo(site, today), open_results(site.results)
    store.write(rows := [*demo.training(), *demo.serving()])
    row = next(row for row in rows if row.recipe == "demo-llama8b-maxtext" and row.date == today - dt.timedelta(22))
    approval = {"why": "the new loss needs a second pass", "accepted_by": "demo", "recorded_at": row.recorded_at}
    store.accept(Acceptance(run_id=row.run_id, date=row.date, recipe=row.recipe, image=row.image, **approval))
    update(store, {row.recipe for row in rows})
    sentence = f"So far, the first bad image is vllm:{today - dt.timedelta(2)}, 81% certain after 4 runs."
    at = dt.datetime.combine(today, dt.time(5), dt.UTC)
    progress = BisectionProgress(at=at, is_over=False, images=12, runs=4, max_runs=30, sentence=sentence)
    open_store(site.artifacts).write(progress.path("demo-llama8b-vllm", None), progress.model_dump_json().encode())
