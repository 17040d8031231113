"""Today's code goes on from the stores that the release wrote. released.py describes their history."""


def test_every_row_opens_with_every_field_unchanged(released, project):
    pinned, today = released.pinned("results"), project.rows()
    assert len(today) == len(pinned) == 34
    for old, new in zip(pinned, today, strict=True):
        metrics = {name: new["metrics"][name] for name in old["metrics"]}
        assert {name: new[name] for name in old} | {"metrics": metrics} == old
