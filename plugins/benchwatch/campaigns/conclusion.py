"""A campaign's end: what fails it, and what there is to tell."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchwatch.campaigns.news import is_watched, news_of, news_of_reproductions
from benchwatch.campaigns.reproducibility import Reproduction, reproductions
from benchwatch.model.news import News
from benchwatch.model.run import Run
from benchwatch.steps.judge import Judgement


@dataclass(frozen=True)
class Conclusion:
    failures: list[str]
    regressions: list[str]
    troubles: list[str]
    """Those of the failures that no row holds."""
    reports: list[Reproduction]
    news: list[News]
    open_regressions: int


def conclusion_of(runs: Sequence[Run], judgement: Judgement) -> Conclusion:
    reports, unchecked = reproductions(runs, judgement.stored)
    short = [each.sentence for each in reports if each.falls_short and not each.row.quarantined]
    return Conclusion(
        failures=[*judgement.failures, *unchecked],
        regressions=[*judgement.regressions, *short],
        troubles=[*judgement.troubles, *unchecked],
        reports=reports,
        news=[*news_of(judgement), *news_of_reproductions(reports)],
        open_regressions=sum(each.is_open and is_watched(each) for each in judgement.found),
    )
