import datetime as dt

import pytest

from benchwatch.analysis.scaling import Span, measure_phase
from benchwatch.clusters.kubernetes.replicas import GRAPH_LABEL, gpus_held, ready_by_role
from benchwatch.model.scaling import Scaling, Stretch, Timeline

START = dt.datetime(2026, 3, 1, tzinfo=dt.UTC)


def at(seconds):
    return START + dt.timedelta(seconds=seconds)


def phase(counts, wanted=2, unseen=(), **settings):
    """100 s of load and a pause of 30. `counts` are the prefill workers, of 4 GPUs, from each of those seconds on."""
    scaling, timeline = Scaling(**settings), Timeline()
    for second in (second for second in range(-4, 132, 2) if second not in unseen):
        count = [1, *(count for since, count in counts.items() if since <= second)][-1]
        sample = Stretch(since=at(second), until=at(second), ready={"prefill": count}, gpus=4 * count)
        timeline = timeline.with_sample(sample, scaling.longest_gap)
    timings = [(at(second).timestamp(), 900 if second < 40 else 100, 2000) for second in range(100)]
    return measure_phase(
        Span(at(0), at(100), at(130)), timeline, scaling, {"prefill": wanted} if wanted else {}, timings
    )


def test_a_scale_up_has_its_time_its_latency_and_its_gpus():
    scaled, figures = phase({40: 2})
    assert (scaled.missed, scaled.replicas, scaled.replicas_met, scaled.flaps) == (None, "2 prefill", True, 0)
    assert (figures["time_to_scale_s"], figures["scaling_ttft_p50_ms"], figures["gpus_mean"]) == (40, 900, 6.4)


@pytest.mark.parametrize(
    ("counts", "met", "seconds", "flaps"),
    [
        ({}, False, None, 0),
        ({110: 2}, True, 110, 0),
        ({40: 2, 120: 1}, True, 40, 0),
        ({40: 2, 60: 1}, False, None, 1),
        ({40: 2, 60: 1, 80: 2}, True, 80, 2),
        ({40: 2, 60: 3}, False, None, 0),
    ],
    ids=["never", "in the pause", "and down in the pause", "and down under load", "flapping", "too far"],
)
def test_what_meets_an_expectation(counts, met, seconds, flaps):
    scaled, figures = phase(counts)
    assert (scaled.replicas_met, not scaled.missed, figures.get("time_to_scale_s"), scaled.flaps) == (
        met,
        met,
        seconds,
        flaps,
    )


def test_flapping_fails_only_above_its_limit():
    assert ["flapped 2 times" in str(phase({40: 2, 60: 1, 80: 2}, max_flaps=n)[0].missed) for n in (1, 2)] == [
        True,
        False,
    ]


def test_what_nobody_watched_is_not_known():
    scaled, figures = phase({40: 2}, unseen=range(10, 70))
    assert (scaled.missed, scaled.replicas_met, scaled.flaps, figures) == (None, True, None, {})
    scaled, _ = phase({40: 2}, unseen=range(50, 200))
    assert (scaled.missed, scaled.replicas_met) == ("its replicas were not watched for 82s", None)


def pod(name, ready=True, args=(), phase="Running", labels=None, **metadata):
    labels = {GRAPH_LABEL: "g", "nvidia.com/dynamo-component-type": "worker", **(labels or {})}
    container = {"name": "main", "args": list(args), "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    return {
        "metadata": {"name": name, "labels": labels, **metadata},
        "spec": {"containers": [container], "nodeName": phase != "Pending" and "node"},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


def test_only_ready_replicas_that_stay_are_counted_and_one_on_several_nodes_once():
    def grove(index):
        group = {"grove.io/podcliquescalinggroup": "p", "grove.io/podcliquescalinggroup-replica-index": index}
        return {**group, "nvidia.com/dynamo-sub-component-type": "prefill"}

    lws = {"leaderworkerset.sigs.k8s.io/name": "d", "leaderworkerset.sigs.k8s.io/group-index": "0"}
    pods = [
        *(pod("a"), pod("b", ready=False), pod("c", deletionTimestamp="now"), pod("d", False, phase="Pending")),
        *(pod("e", False, phase="Failed"), pod("f", args=["--disaggregation-mode", "prefill"])),
        *(pod("g", labels=grove("0")), pod("h", labels=grove("0"))),
        *(pod("i", labels=grove("1")), pod("j", False, labels=grove("1"))),
        pod("k", labels=lws, annotations={"leaderworkerset.sigs.k8s.io/size": "2"}),
        pod("l", labels={"nvidia.com/dynamo-component-type": "frontend"}),
    ]
    assert (ready_by_role(pods, None), gpus_held(pods)) == ({"decode": 1, "frontend": 1, "prefill": 2}, 10)
