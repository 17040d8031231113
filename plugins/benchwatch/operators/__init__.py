"""The public operators. Each is a thin shell around one step, which it imports only when it runs."""

from benchwatch.operators.artifacts import CollectArtifactsOperator, CopyArtifactsOperator
from benchwatch.operators.chain import benchmark, judge, plan_nightly
from benchwatch.operators.launch import CommandLaunchOperator, HelmLaunchOperator, KubectlLaunchOperator, LaunchOperator
from benchwatch.operators.lifecycle import OpenRunOperator, ReleaseOperator
from benchwatch.operators.load import AiperfOperator
from benchwatch.operators.plan import PlanNightlyOperator, PlanRunOperator
from benchwatch.operators.results import JudgeOperator, ParseMetricsOperator, RecordResultOperator
from benchwatch.operators.wait import WaitOperator

__all__ = [
    "AiperfOperator",
    "CollectArtifactsOperator",
    "CommandLaunchOperator",
    "CopyArtifactsOperator",
    "HelmLaunchOperator",
    "JudgeOperator",
    "KubectlLaunchOperator",
    "LaunchOperator",
    "OpenRunOperator",
    "ParseMetricsOperator",
    "PlanNightlyOperator",
    "PlanRunOperator",
    "RecordResultOperator",
    "ReleaseOperator",
    "WaitOperator",
    "benchmark",
    "judge",
    "plan_nightly",
]
