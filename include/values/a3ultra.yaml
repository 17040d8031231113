# GKE nodes with eight H200s. Add your cluster's NCCL network plugin here (pod.annotations, pod.volumes,
# workload.volumeMounts, workload.env): without it, nodes talk over plain TCP.
workload:
  gpusPerNode: 8
pod:
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-h200-141gb
