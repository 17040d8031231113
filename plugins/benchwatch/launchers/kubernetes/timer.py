"""Gives a server a deadline that holds even if Airflow is gone. Kubernetes allows none on a Deployment's pods.

A Job that starts no pod owns the server. At its deadline Kubernetes fails it and deletes it, with all that it owns.
"""

import datetime as dt

from benchwatch.clusters.kubernetes.objects import Object, name_of, uid_of
from benchwatch.launchers.kubernetes.marks import helper_metadata
from benchwatch.launchers.kubernetes.stamp import Marks
from benchwatch.model.run import Run

ROLE = "deadline"


def timer_name(run: Run) -> str:
    return f"{run.name}-{ROLE}"


def timer_for(run: Run, marks: Marks, attempt: str, image: str) -> Object:
    pod = {"restartPolicy": "Never", "containers": [{"name": "never-started", "image": image}]}
    spec = {
        "parallelism": 0,
        "completions": 1,
        "activeDeadlineSeconds": marks.job_s,
        "ttlSecondsAfterFinished": 0,
        "template": {"spec": pod},
    }
    metadata = helper_metadata(run, timer_name(run), ROLE, attempt=attempt)
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def reference_to(timer: Object) -> Object:
    return {"apiVersion": "batch/v1", "kind": "Job", "name": name_of(timer), "uid": uid_of(timer)}


def brought_forward(timer: Object, deadline: dt.datetime) -> Object:
    seconds = (deadline - dt.datetime.fromisoformat(timer["metadata"]["creationTimestamp"])).total_seconds()
    return {"spec": {"activeDeadlineSeconds": max(1, min(round(seconds), timer["spec"]["activeDeadlineSeconds"]))}}
