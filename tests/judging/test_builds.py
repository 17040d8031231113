import datetime as dt

import pytest

from benchwatch.judging.builds import in_image_order
from tests.support.rows import START, row


@pytest.mark.parametrize(
    "tags",
    [
        ["2025-12-31", "2026-01-02", "2026-01-10"],
        ["z-20251231-ffff", "a-20260102", "0.9.dev20260110"],
        ["1.9", "1.10rc1", "1.10", "1.10.1", "v2"],
        ["build-9", "build-10"],
        ["24.12-py3", "25.04-py3"],
    ],
)
def test_dates_and_versions_order_images(tags):
    rows = [row(f"host:5000/demo:{tag}") for tag in reversed(tags)]
    assert [each[0].image.rpartition(":")[2] for each in in_image_order(rows)] == tags


def test_other_tags_keep_the_place_where_they_were_first_listed():
    rows = [row(f"demo:{tag}") for tag in ["f00dcafe", "12e4567", "1234567", "a20260301b", "f00dcafe"]]
    assert [len(each) for each in in_image_order(reversed(rows))] == [2, 1, 1, 1]
    assert [each[0] for each in in_image_order(reversed(rows))] == rows[:4]


def test_a_moving_tag_is_one_image_for_each_digest():
    rows = [row("demo:latest", image_digest=digest) for digest in "aabc"]
    assert [len(each) for each in in_image_order(rows)] == [2, 1, 1]


def test_build_times_outrank_tags():
    tags = ["v2-2026-03-09", "v1-2026-03-01"]
    rows = [row(f"demo:{tag}", built_at=START + dt.timedelta(hours=hour)) for hour, tag in enumerate(tags)]
    assert [each[0] for each in in_image_order(reversed(rows))] == rows


def test_a_tag_is_one_image_with_its_digest_and_without_but_two_once_it_is_pushed_again():
    images = ["demo:2026-03-01@sha256:aa", "demo:2026-03-01", "demo:2026-03-02@sha256:bb", "demo:2026-03-02@sha256:cc"]
    assert [len(each) for each in in_image_order(map(row, images))] == [2, 1, 1]
