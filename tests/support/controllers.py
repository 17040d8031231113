"""Stand-ins for the JobSet controller and for Kueue, over CRDs on the real API server."""

import json
import threading
from contextlib import contextmanager

from tests.support.project import eventually


@contextmanager
def repeating(action, every_s=0.5):
    stop, errors = threading.Event(), []

    def loop():
        while not stop.wait(every_s):
            try:
                action()
            except AssertionError as error:
                if "NotFound" not in str(error):  # The run was released meanwhile.
                    errors.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert not errors


def owned_by(owner):
    return [{**{k: owner[k] for k in ("apiVersion", "kind")}, **{k: owner["metadata"][k] for k in ("name", "uid")}}]


def _reconcile(lab, jobset):
    name, [replicated] = jobset["metadata"]["name"], jobset["spec"]["replicatedJobs"]
    if jobset.get("status"):
        return None
    child, is_suspended = f"{name}-{replicated['name']}-0", bool(jobset["spec"].get("suspend"))
    job = next((each for each in lab.get("jobs") if each["metadata"]["name"] == child), None)
    if job is None:
        job = replicated["template"]
        job["spec"]["template"]["metadata"]["labels"]["jobset.sigs.k8s.io/jobset-name"] = name
        metadata = {**job["metadata"], "name": child, "ownerReferences": owned_by(jobset)}
        spec = {**job["spec"], "suspend": is_suspended}
        return lab.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    if job["spec"]["suspend"] != is_suspended:
        lab.kubectl("patch", f"job/{child}", "-p", json.dumps({"spec": {"suspend": is_suspended}}))
    ends = {"Complete": "Completed", "Failed": "Failed"}
    for end in (each["type"] for each in job["status"].get("conditions", []) if each["type"] in ends):
        if end == "Failed":  # As the real controller does, with its pods and so their logs.
            lab.kubectl("delete", f"job/{child}", "--cascade=foreground")
        status = {"status": {"conditions": [{"type": ends[end], "status": "True", "reason": "StandIn"}]}}
        lab.kubectl("patch", f"jobset/{name}", "--type=merge", "-p", json.dumps(status))
    return None


@contextmanager
def jobset_controller(lab):
    lab.define("jobset.x-k8s.io", "JobSet", "v1alpha2")
    with repeating(lambda: [_reconcile(lab, jobset) for jobset in lab.get("jobsets")]):
        yield


class Kueue:
    """Does to the namespace's one Job or JobSet what the test says, with the conditions that Kueue documents."""

    def __init__(self, lab, kind="jobs"):
        self.lab, self.kind = lab, kind
        lab.define("kueue.x-k8s.io", "Workload", "v1beta2", "v1beta1")

    def says(self, suspend=None, **conditions):
        """Each condition is True, or a reason; one that starts with `!` is false."""
        [owner] = eventually(lambda: self.lab.get(self.kind))
        uid, name = owner["metadata"]["uid"], owner["metadata"]["name"]
        listed = [
            {"type": kind, "status": str(not str(why).startswith("!")), "reason": str(why).lstrip("!"), "message": "so"}
            for kind, why in conditions.items()
        ]
        metadata = {"name": f"w-{uid}", "labels": {"kueue.x-k8s.io/job-uid": uid}, "ownerReferences": owned_by(owner)}
        workload = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata}
        self.lab.apply({**workload, "spec": {}, "status": {"conditions": listed}})
        if suspend is not None:
            self.lab.kubectl("patch", self.kind, name, "--type=merge", "-p", json.dumps({"spec": {"suspend": suspend}}))

    def admits(self):
        self.says(suspend=False, QuotaReserved=True, Admitted=True)
