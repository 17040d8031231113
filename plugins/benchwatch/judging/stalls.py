"""Tells steps that all became slower from stalls, which raise the mean step time and leave the median."""

MEAN, MEDIAN = "step_time_mean_s", "step_time_s"
WORDS = "stalls: "
_PARTED = 1.5


def have_parted(mean_change: float, median_change: float) -> bool:
    """Return whether the mean has worsened by clearly more than the median."""
    return mean_change > _PARTED * median_change
