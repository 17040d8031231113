"""Which rows are one build, and which build came when, from the ways that teams name their images."""

import datetime as dt
import hashlib
import random

import pytest

from benchwatch.campaigns.images import rows_of_image
from benchwatch.judging.assess import replay
from benchwatch.judging.builds import in_image_order
from benchwatch.model.tags import names_one_build, tag_marks
from tests.support.project import column
from tests.support.rows import START, row

NIGHTS, FIRST_BAD = 16, 12
DAYS = [dt.datetime(2025, 12, 20, 3, tzinfo=dt.UTC) + dt.timedelta(night) for night in range(NIGHTS)]
"""The first bad night is New Year's Day."""

SAY_NOTHING = [
    *("latest", "nightly-cu124", "py3.11-latest", "cuda12-nightly", "2.5-nightly", "nightly-rocm6.2", "main"),
    *("{sha}", "{long_sha}", "sha-{sha}", "{digits}", "0.6.1-{sha}", "0.6.1-{digits}", "0.6.1.{sha}", "0.6.1+g{sha}"),
    *("cuda12.4-{sha}", "25.02-py3-{sha}", "nightly-dev-x86_64-cu13.0.1-{sha}", "nightly-arm64-{sha}"),
    *("cuda12.{falling}-{sha}", "python-3.{falling}-{sha}", "pr-{falling}", "0.6.1-b{falling}00", "{sha}-1.2"),
    *("20251220-{sha}", "20251220-{digits}", "nightly_{day:%m%d}", "nightly-{day:%m.%d}", "nightly-{day:%d.%m}"),
    *("{day:%m.%d}", "{day:%m-%d}", "{day:%d.%m.%y}", "{day:%m.%d.%y}", "{day:%m%d%Y}", "{day:%d%b%Y}", "{day:%a}"),
    *("nightly-{day:%m-%d-%Y}", "{day:%d.%m.%Y}"),
]
TELL_THE_ORDER = [
    *("{day:%Y-%m-%d}", "{day:%Y%m%d}-{sha}", "{sha}-{day:%Y%m%d}", "{day:%Y.%m.%d}", "nightly_{day:%Y_%m_%d}_cu124"),
    *("0.9.dev{day:%Y%m%d}", "{day:%Y%m%d%H%M}", "20251220T{n:02}3000Z", "20251220.{n}", "v{falling}.0-{day:%Y%m%d}"),
    *("v1.{n}", "1.{n}.0-{sha}", "cuda12.{falling}-v0.{n}.1", "0.6.1.dev{n}+g{sha}", "v1.2.3-{n}-g{sha}", "2.0rc{n}"),
    *("25.{n:02}-py3", "release-3.{n}-ubuntu22.04", "1.0.post{n}", "v{n}", "build-{n}", "2025.{n}.0"),
]


def named(naming):
    def image(night):
        sha = hashlib.sha1(f"{naming}{night}".encode()).hexdigest()
        parts = {"sha": sha[:7], "long_sha": sha, "digits": str(int(sha, 16))[:7], "falling": 30 - night}
        return "registry.example:5000/proj-4281937/img:" + naming.format(day=DAYS[night], n=night + 1, **parts)

    return [image(night) for night in range(NIGHTS)]


def assert_right_verdicts(images, fields_of):
    """The results are recorded in no order, and the nights from the first bad one are 20% slower."""
    rng = random.Random(images[0])
    recorded = rng.sample(range(NIGHTS), NIGHTS)
    rows = [
        row(image, rng.gauss(1.2 if night >= FIRST_BAD else 1, 0.002), **fields_of(night, at), recorded_at=at)
        for night, image in enumerate(images)
        for at in [START + dt.timedelta(minutes=recorded[night])]
    ]
    assert [build[0].run_id for build in in_image_order(rows)] == [each.run_id for each in rows]
    judged = replay(rows, [], rows).rows
    assert [each.verdict for each in judged[5:]] == ["steady"] * (FIRST_BAD - 5) + ["regressed"] * (NIGHTS - FIRST_BAD)
    assert (judged[-1].last_good_image, judged[-1].first_bad_image) == (images[FIRST_BAD - 1], images[FIRST_BAD])


@pytest.mark.parametrize("naming", [*SAY_NOTHING, *TELL_THE_ORDER])
def test_nightly_runs_blame_the_right_image(naming):
    assert_right_verdicts(named(naming), lambda night, _: {"date": DAYS[night].date(), "listed_at": DAYS[night]})


@pytest.mark.parametrize("naming", TELL_THE_ORDER)
def test_a_date_or_a_version_outranks_the_runs_dates(naming):
    assert_right_verdicts(named(naming), lambda _, at: {"listed_at": at})


@pytest.mark.parametrize(
    "naming", [each for each in [*SAY_NOTHING, *TELL_THE_ORDER] if len(set(named(each))) == NIGHTS]
)
def test_a_list_outranks_the_tags_and_a_build_time_outranks_the_list(naming):
    images = named(naming)[::-1]
    assert_right_verdicts(images, lambda night, at: {"listed_at": at, "image_list": "a", "list_position": night})
    assert_right_verdicts(
        images, lambda night, _: {"built_at": DAYS[night], "image_list": "a", "list_position": -night}
    )


def on(day, tag, **fields):
    at = START + dt.timedelta(day)
    return row(f"demo:{tag}", **{"date": at.date(), "listed_at": at, "recorded_at": at, **fields})


def tags_of(rows):
    return [build[0].image.removeprefix("demo:") for build in in_image_order(rows)]


@pytest.mark.parametrize(
    "tags",
    [
        ["z-20251231-ffff", "a-20260102", "0.9.dev20260110"],
        ["1.9", "1.10.dev3", "1.10a1", "1.10rc1.dev2", "1.10rc1", "1.10", "1.10.post1", "1.10.1", "v2"],
        ["24.12-py3", "25.02", "25.02.01", "25.04-py3"],
        ["12-24-2025", "01-02-2026", "02-13-2026"],
        ["24.12.2025", "13.01.2026"],
        ["1.1-20260311", "1.2-20260311"],
    ],
)
def test_tags_that_tell_their_order(tags):
    assert tags_of(on(day, tag) for day, tag in enumerate(reversed(tags))) == tags


def test_no_hash_is_a_date_or_a_version():
    hashes = [hashlib.sha1(bytes(number)).hexdigest()[:length] for number in range(2000) for length in (7, 8, 12, 40)]
    assert {tag_marks(f"demo:{each}") for each in hashes} == {()}
    for prefix in ("0.6.1-", "0.6.1.dev0+", "20260311-"):
        assert len({tag_marks(f"demo:{prefix}{each}") for each in hashes}) == 1


@pytest.mark.parametrize("odd", ["mian", "v0.1", "v99.0", "2020-01-01", "2031-01-01", "0abc123", "other-9.9"])
@pytest.mark.parametrize("fields", [{}, {"status": "failed"}, {"built_at": START}, {"void": "me: no"}])
@pytest.mark.parametrize("day", [0, 3.5, 20])
def test_one_odd_image_leaves_the_rest_in_order(odd, fields, day):
    stored = [*(on(n - 5, f"v1.{n}") for n in range(6, 12)), on(10, "v1.1"), on(11, "v1.2"), on(12, "v1.12")]
    tags = tags_of([*stored, on(day, odd, **fields)])
    assert [tag for tag in tags if tag != odd] == [f"v1.{n}" for n in (1, 2, *range(6, 13))]


@pytest.mark.parametrize("typo", ["v11.1", "2062-03-02"])
def test_a_failed_typo_does_not_stay_the_newest(typo):
    rows = [on(0, "v1.0-2026-03-01"), on(1, typo, status="failed"), on(2, "v1.1-2026-03-03")]
    assert tags_of(rows)[1] == typo


def test_a_failed_run_gives_its_build_no_place():
    rows = [on(0, "a@sha256:aa", status="failed", built_at=START), on(1, "b", built_at=START + dt.timedelta(1))]
    assert tags_of([*rows, on(2, "a@sha256:aa")]) == ["b", "a@sha256:aa"]


@pytest.mark.parametrize("year", [1970, 1980, 2000, 2099])
def test_an_implausible_build_time_is_ignored(year):
    rows = [on(day, f"v1.{day}", built_at=START + dt.timedelta(day)) for day in (0, 2)]
    assert tags_of([*rows, on(3, "v1.1", built_at=START.replace(year=year))]) == ["v1.0", "v1.1", "v1.2"]


def test_equal_build_times_leave_it_to_the_tags():
    assert tags_of(on(day, f"v1.{3 - day}", built_at=START) for day in range(3)) == ["v1.1", "v1.2", "v1.3"]


def sizes(rows):
    return [len(build) for build in in_image_order(rows)]


def test_a_build_is_its_digest_or_else_its_tag_and_date():
    assert sizes(on(day, "v1.0", image_digest=digest) for day, digest in enumerate("aabc")) == [2, 1, 1]
    assert sizes([on(0, "v1.0@sha256:aa"), on(1, "latest", image_digest="sha256:aa")]) == [2]
    assert sizes([on(0, "v1.0"), on(0.1, "v1.0"), on(1, "v1.0")]) == [2, 1]
    assert sizes(on(0, f"v1.0{pin}") for pin in ("@sha256:aa", "", "@sha256:bb")) == [2, 1]


def test_a_rerun_or_a_bisection_on_a_later_date_is_no_new_build_unless_its_digest_is():
    first, second = on(0, "abc1234", image_digest="a"), on(1, "def5678")
    again = [on(2, "def5678", rerun_of=second.run_id), on(3, "abc1234", campaign="bisect")]
    assert sizes([first, second, *again, on(4, "def5678", campaign="bisect", image_digest="b")]) == [2, 3]
    assert sizes([first, on(0.1, "abc1234", rerun_of=first.run_id, image_digest="c")]) == [1, 1]


def test_the_rows_of_a_build_are_in_the_order_in_which_they_ran():
    first = on(0, "v1", started_at=START)
    between = on(0.1, "v1", started_at=START + dt.timedelta(0.1), recorded_at=START + dt.timedelta(0.9))
    rerun = on(0, "v1", rerun_of=first.run_id, started_at=START + dt.timedelta(0.2))
    assert in_image_order([rerun, between, first]) == [[first, between, rerun]]


def test_which_names_are_taken_to_be_fixed():
    moving = ["latest", "nightly-cu124", "py3.11-latest", "cuda12-nightly", "2.5-nightly", "nightly-h100", "x86_64"]
    fixed = ["v1.6", "25.02-py3", "nightly-arm64-3f2a1c9", "nightly_1224", "24.12.2025", "latest@sha256:aa"]
    assert [tag for tag in moving + fixed if names_one_build(f"r.example/proj-4281937/img:{tag}")] == fixed


def test_only_the_latest_digest_of_a_tag_stands_for_it():
    rows = [on(0, "v1", image_digest="a"), on(1, "v1", image_digest="b"), on(2, "v1", image_digest="c", void="me: no")]
    assert rows_of_image(rows, "demo:v1", START.date()) == [rows[1]]


def backfill(project, *tags, flags=()):
    return project.cli("backfill", "demo", *flags, *(word for tag in tags for word in ("--image", f"d:{tag}")))


def stored_tags(project):
    return [image.removeprefix("d:") for image in column(project.rows(), "image")]


def test_a_list_places_its_images_among_stored_ones_that_it_does_not_run(project):
    project.recipe()
    for tag in ("v1.3", "v1.1", "v1.2"):
        project.history([f"d:{tag}"])
    backfill(project, "v1.1", "fff0000", "v9.9", "v1.2")
    backfill(project, "aaa0000", "v1.0")
    assert stored_tags(project) == ["aaa0000", "v1.0", "v1.1", "fff0000", "v9.9", "v1.2", "v1.3"]


def test_a_list_that_contradicts_the_stored_order_says_so_and_corrects_it_when_forced(project):
    project.recipe()
    project.history(["d:aaa0000", "d:bbb0000"])
    outcome = backfill(project, "bbb0000", "aaa0000", flags=["--dry-run"])
    assert "their stored results are in the other order" in outcome.out
    backfill(project, "bbb0000", "aaa0000", flags=["--force"])
    assert list(dict.fromkeys(stored_tags(project))) == ["bbb0000", "aaa0000"]


def test_plan_says_where_the_build_goes_and_why(project):
    project.recipe()
    assert project.plan("--image", "d:v1.9")["order"].startswith("the first build")
    project.history(["d:v1.9", "d:v1.11"])
    assert project.plan("--image", "d:v1.10")["order"] == (
        "after d:v1.9, by the version in its tag; before d:v1.11, by the version in its tag"
    )
    assert project.plan("--image", "d:0.6.1-3f2a1c9")["order"] == "before d:v1.9, by the version in its tag"
    assert project.plan("--image", "d:v1.9")["order"] == "the same build as 1 other run, by its tag and date"
    listed = project.cli("plan", "demo", "--image", "d:fff0000", "--image", "d:aaa0000").out
    assert "# order: after d:v1.11, by the run's date; before d:aaa0000, by the list of images" in listed


def test_a_failed_typo_changes_no_verdict_after_a_backfill_of_older_versions(project):
    project.recipe(env={"BEFORE": '[ "$IMAGE" != d:mian ] || exit 1'})
    project.history([f"d:v1.{minor}" for minor in range(6, 12)])
    backfill(project, "v1.1~0.7", "v1.2~0.7")
    before = column(project.rows(), "image", "verdict", "first_bad_image")
    assert project.publish("d:mian").status == 1
    assert column(project.rows(), "image", "verdict", "first_bad_image") == [*before, ("d:mian", None, None)]
    assert stored_tags(project)[:3] == ["v1.1~0.7", "v1.2~0.7", "v1.6"]


def test_commits_go_by_the_date_that_is_given_whenever_they_are_run(project):
    project.recipe()
    for day, sha in ((3, "aaa0000"), (1, "ccc0000"), (2, "fff0000")):
        project.run("--publish", "--image", f"d:0.6.1-{sha}", "--date", f"2026-03-0{day}")
    assert stored_tags(project) == ["0.6.1-ccc0000", "0.6.1-fff0000", "0.6.1-aaa0000"]
