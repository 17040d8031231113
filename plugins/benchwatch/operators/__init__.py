"""The public operators. Each is a thin shell around one step, and imports that step only when it runs."""

from benchwatch.operators.artifacts import CollectArtifactsOperator, CopyArtifactsOperator
from benchwatch.operators.campaigns import (
    PlanBackfillOperator,
    PlanBisectionsOperator,
    PlanControlsOperator,
    PlanNightlyOperator,
    PlanReproducibilityOperator,
    PlanRerunsOperator,
)
from benchwatch.operators.chain import (
    benchmark,
    judge,
    next_round,
    plan_backfill,
    plan_bisect,
    plan_nightly,
    plan_profile,
    plan_reproducibility,
    plan_reruns,
    run_controls,
    start_bisections,
)
from benchwatch.operators.forms import (
    backfill_form,
    bisect_form,
    janitor_form,
    nightly_form,
    profile_form,
    reproducibility_form,
    schedule_of,
)
from benchwatch.operators.janitor import JanitorOperator
from benchwatch.operators.judging import JudgeCampaignOperator, JudgeOperator
from benchwatch.operators.launch import (
    CommandLaunchOperator,
    HelmLaunchOperator,
    KubectlLaunchOperator,
    LaunchOperator,
    SlurmLaunchOperator,
)
from benchwatch.operators.lifecycle import OpenRunOperator, ReleaseOperator
from benchwatch.operators.load import AiperfOperator
from benchwatch.operators.plan import PlanRunOperator
from benchwatch.operators.results import RESULTS, ParseMetricsOperator, RecordResultOperator
from benchwatch.operators.rounds import PlanBisectOperator, PlanProfileOperator
from benchwatch.operators.trigger import StartDagRunOperator
from benchwatch.operators.wait import WaitOperator

__all__ = [
    "RESULTS",
    "AiperfOperator",
    "CollectArtifactsOperator",
    "CommandLaunchOperator",
    "CopyArtifactsOperator",
    "HelmLaunchOperator",
    "JanitorOperator",
    "JudgeCampaignOperator",
    "JudgeOperator",
    "KubectlLaunchOperator",
    "LaunchOperator",
    "OpenRunOperator",
    "ParseMetricsOperator",
    "PlanBackfillOperator",
    "PlanBisectOperator",
    "PlanBisectionsOperator",
    "PlanControlsOperator",
    "PlanNightlyOperator",
    "PlanProfileOperator",
    "PlanReproducibilityOperator",
    "PlanRerunsOperator",
    "PlanRunOperator",
    "RecordResultOperator",
    "ReleaseOperator",
    "SlurmLaunchOperator",
    "StartDagRunOperator",
    "WaitOperator",
    "backfill_form",
    "benchmark",
    "bisect_form",
    "janitor_form",
    "judge",
    "next_round",
    "nightly_form",
    "plan_backfill",
    "plan_bisect",
    "plan_nightly",
    "plan_profile",
    "plan_reproducibility",
    "plan_reruns",
    "profile_form",
    "reproducibility_form",
    "run_controls",
    "schedule_of",
    "start_bisections",
]
