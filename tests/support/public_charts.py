"""A git repository with the keys and habits of Google's gpu-recipes. Its charts are our own, and much shorter."""

import subprocess

from tests.support.project import TRAINER

_POD = """
{{- $mounts := ternary list .Values.volumes.gcsMounts (eq (toString .Values.volumes.gcsVolumes) "false") }}
metadata: {}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  volumes:
    - {name: files, configMap: {name: "{{ .Release.Name }}-files"}}
    {{- range $i, $mount := $mounts }}
    - {name: "b{{ $i }}", csi: {driver: gcsfuse, volumeAttributes: {bucketName: "{{ $mount.bucketName }}"}}}
    {{- end }}
  containers:
    - name: workload
      image: "{{ .Values.workload.image }}"
      resources: {limits: {nvidia.com/gpu: {{ min .Values.workload.gpus 8 }}}}
      env:
        - {name: JOB_IDENTIFIER, value: "{{ $id }}"}
        - {name: MASTER_ADDR, value: "{{ .Release.Name }}-0.{{ .Release.Name }}.default.svc.cluster.local"}
        - {name: API, value: kubernetes.default.svc}
        %(env)s
      command: [sh, -c, "%(script)s {{ join " " .Values.workload.arguments }}"]
      volumeMounts:
        - {name: files, mountPath: /files}
        {{- range $i, $mount := $mounts }}
        - {name: "b{{ $i }}", mountPath: "{{ $mount.mountPath }}"}
        {{- end }}
"""
_JOB = """
completionMode: Indexed
completions: {{ div .Values.workload.gpus 8 | max 1 }}
parallelism: {{ div .Values.workload.gpus 8 | max 1 }}
backoffLimit: 0
template:%s"""
_HEAD = """{{ $id := printf "%%s-%%s" .Release.Name (randAlpha 4 | lower) }}
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-files"}
data: %(files)s
---
apiVersion: %(version)s
kind: %(kind)s
metadata:
  name: "{{ $id }}"
  namespace: default
  labels: { {{ with .Values.queue }}kueue.x-k8s.io/queue-name: {{ . }}{{ end }} }
spec:
  suspend: {{ not (empty .Values.queue) }}"""
_SHARED = {
    "files": "{config: {{ toJson .Values.workload_config }}, launcher: {{ toJson .Values.workload_launcher }}}",
    "env": "{{- range .Values.workload.envs }}\n        - {{ toJson . }}\n        {{- end }}",
    "script": 'sh /files/launcher {{ join " " .Values.workload.defaultArguments }}',
}
_OWN_MAXTEXT = {
    "files": "{config: {{ toJson .Values.maxtext_config }}}",
    "env": '- {name: GCS_BUCKET, value: "{{ (first .Values.volumes.gcsMounts).bucketName }}"}',
    "script": "train base_output_directory=gs://${GCS_BUCKET}/maxtext steps={{ .Values.workload.steps }} #",
}
_OWN_NEMO = {
    "files": "{config: {{ toJson .Values.nemo_config }}}",
    "env": '- {name: EXPERIMENT_DIR, value: "{{ .Values.workload.experiment_dir }}"}\n'
    '        - {name: EXPERIMENT_NAME, value: "{{ .Values.workload.experiment_name }}"}',
    "script": "torchrun",
}
MAXTEXT = """model_name: llama3.1-8b
per_device_batch_size: 0.5
gradient_accumulation_steps: 4
max_target_length: 8192
"""
NEMO = """trainer: {max_steps: 30}
model:
  global_batch_size: 128
  encoder_seq_length: 4096
  data: {seq_length: "${model.encoder_seq_length}"}
  optim: {name: distributed_fused_adam}
  nsys_profile: {enabled: True, start_step: 17, end_step: 19}
"""
LAUNCHER = 'for word; do case $word in *steps=*) STEPS=${word#*=} ;; esac; done\necho "$MASTER_ADDR" "$@"\n'
PLAIN_VALUES = "volumes: {}\nworkload:\n  gpus: 8\n  image: theirs:1\n  arguments[]:\n  defaultArguments: []\n"
_NEMO_VALUES = """volumes:
  gcsMounts: [{bucketName: null, mountPath: /job-logs}, {bucketName: tokenizers, mountPath: /artifacts}]
workload:
  gpus: 16
  defaultArguments: []
  envs: [{name: EXPERIMENT_NAME, value: nemo-experiments}, {name: EXPERIMENT_ROOT_DIR, value: /job-logs}]
"""
_OWN_VALUES = """volumes: {gcsVolumes: false, gcsMounts: [{bucketName: null, mountPath: null}]}
workload:
  gpus: 16
  configFile: recipe.py
  defaultArguments: []
  envs: [{name: GLOO_SOCKET_IFNAME, value: eth0}, {name: ARTIFACT_DIR, value: null}]
"""


def _indented(text, by):
    return text.replace("\n", "\n" + " " * by)


def _template(kind, parts):
    job = _JOB % _indented(_POD % parts, 2)
    head = _HEAD % {**parts, "kind": kind, "version": "batch/v1" if kind == "Job" else "jobset.x-k8s.io/v1alpha2"}
    if kind == "Job":
        return head + _indented(job, 2)
    return f"{head}\n  replicatedJobs:\n    - name: workload\n      template:\n        spec:{_indented(job, 10)}"


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Change"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def write_public_charts(project):
    """Returns its commit."""
    charts = {
        "src/helm-charts/job": _template("Job", _SHARED),
        "src/helm-charts/jobset": _template("JobSet", _SHARED),
        "src/helm-charts/maxtext-training": _template("Job", _OWN_MAXTEXT),
        "src/helm-charts/nemo-training": _template("Job", _OWN_NEMO),
        "training/recipe": _template("JobSet", _SHARED),
    }
    launchers = (
        "src/launchers/maxtext-launcher.sh",
        "src/launchers/nemo-10-launcher.sh",
        "training/recipe/launcher.sh",
    )
    files = {
        **{f"{path}/templates/all.yaml": text for path, text in charts.items()},
        **{f"{path}/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"} for path in charts},
        **{path: f"# {path}\n{LAUNCHER}{TRAINER.read_text()}" for path in launchers},
        "src/frameworks/maxtext.yaml": MAXTEXT,
        "src/frameworks/nemo.yaml": NEMO,
        "training/plain.yaml": PLAIN_VALUES,
        "training/nemo.yaml": _NEMO_VALUES,
        "training/recipe/values.yaml": _OWN_VALUES,
        "training/recipe/recipe.py": "# a NeMo 2 recipe\n",
    }
    for path, content in files.items():
        project.write(f"upstream/{path}", content)
    return commit(project.folder / "upstream")
