import json
import random

import pytest


def series(seed, nights=60):
    rng = random.Random(seed)
    levels = [100 if night < 30 else 94 for night in range(nights)]
    values, reruns = (
        [level * rng.gauss(1, 0.01) * (0.8 if rng.random() < 0.04 else 1) for level in levels] for _ in "12"
    )
    return {"id": seed, "values": values, "reruns": reruns}


def detect(project, lines, *options):
    outcome = project.cli("detect", project.write("series.jsonl", "\n".join(map(json.dumps, lines))), *options)
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_a_rerun_confirms_a_drop_on_its_first_night(project):
    line = {"id": "a", "values": [100] * 12 + [80] + [100] * 5 + [90] * 5, "reruns": [100] * 18 + [90] * 5}
    assert detect(project, [line], "--reruns") == [{"id": "a", "changes": [18], "alarms": [18], "reruns": [12, 18]}]
    assert detect(project, [line]) == [{"id": "a", "changes": [18], "alarms": [19], "reruns": []}]
    assert detect(project, [line], "--min-change", "15%")[0]["alarms"] == []


def test_an_alarm_uses_nothing_after_its_night_and_no_rerun_that_was_not_asked_for(project):
    lines = [series(seed) for seed in range(20)]
    whole = detect(project, lines, "--reruns")
    assert all(each["alarms"] for each in whole)
    for end in (20, 31, 33, 45):
        cut = [{"id": each["id"], "values": each["values"][:end], "reruns": each["reruns"][:end]} for each in lines]
        for part, all_of_it in zip(detect(project, cut, "--reruns"), whole, strict=True):
            assert part["alarms"] == [night for night in all_of_it["alarms"] if night < end]
    for line, found in zip(lines, whole, strict=True):
        line["reruns"] = [value if night in found["reruns"] else 1 for night, value in enumerate(line["reruns"])]
    assert detect(project, lines, "--reruns") == whole


def test_it_agrees_with_the_verdicts_of_stored_rows(project):
    line = series(3)
    project.recipe()
    project.history([f"v{night}~{1 / value}" for night, value in enumerate(line["values"])])
    first_bad = project.publish(f"w~{1 / 94}").json[0]["first_bad_image"]
    assert [int(first_bad[1:].partition("~")[0])] == detect(project, [line])[0]["changes"]


def test_short_series_missing_nights_and_latencies(project):
    lines = [
        {"id": 1, "values": []},
        {"id": 2, "values": [5]},
        {"id": 3, "values": [5, None, 5, 5, 5, 5, 5, None, 9, 9, 9], "higher_is_better": False},
    ]
    assert [(each["changes"], each["alarms"]) for each in detect(project, lines)] == [([], []), ([], []), ([8], [9])]


def test_a_file_from_windows(project):
    file = project.write("series.jsonl", b'\xef\xbb\xbf{"id": "a", "values": [1]}\r\n\r\n')
    assert json.loads(project.cli("detect", file).out)["id"] == "a"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "a", "values": [1, 0]}', "values.1: Input should be greater than 0"),
        ('{"id": "a", "values": [NaN]}', "values.0"),
        ('{"id": "a", "values": [1], "reruns": [1, 2]}', "1 values, but 2 reruns"),
        ('{"values": [1]}', "'id' is required"),
        ('{"id": "a", "val', "one line of JSON"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_printed(project, line, cause):
    outcome = project.cli("detect", project.write("series.jsonl", '{"id": "fine", "values": [1]}\n' + line))
    assert (outcome.status, outcome.out, "line 2" in outcome.err) == (2, "", True)
    assert cause in outcome.err
