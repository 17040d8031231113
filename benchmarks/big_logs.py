"""Writes a log of any size in each format. Step lines have all the fields that the real trainers print."""

import json
import random
import re
import textwrap

STEP_LINES = {
    "maxtext-stdout": (
        "I0301 09:47:48.898259 139 metric_logger.py:181] completed step: {step}, seconds: {time:.3f}, "
        "TFLOP/s/device: {rate:.3f}, Tokens/s/device: {tokens:.3f}, total_weights: 196608, loss: {loss:.3f}\n"
    ),
    "maxtext-metrics": (
        '{{"learning/grad_norm": 69.63335418701172, "learning/loss": {loss}, "learning/param_norm": 8209.9052734375, '
        '"perf/step_time_seconds": {time:.6f}, "perf/per_device_tflops": 989.090901811200002, '
        '"perf/per_device_tflops_per_sec": {rate}, "perf/per_device_tokens_per_sec": {tokens}, '
        '"learning/current_learning_rate": 4.549999721348286e-05, "step": {step}.0, "run_name": "nightly"}}\n'
    ),
    "megatron-lm": (
        " [2026-03-01 07:32:24] iteration {step:8}/       1 | consumed samples: {samples:12} | "
        "elapsed time per iteration (ms): {milliseconds:.1f} | throughput per GPU (TFLOP/s/GPU): {rate:.1f} | "
        "learning rate: 4.134000E-07 | global batch size:  2048 | lm loss: {loss:.6E} | "
        "seq_load_balancing_loss: 1.000203E+00 | loss scale: 1.0 | grad norm: 2.870 | num zeros: 1174412544.0 | "
        "params norm: 8660.607 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"
    ),
    "megatron-bridge": (
        "Step Time : {time:.2f}s GPU utilization: {rate:.1f}MODEL_TFLOP/s/GPU\n"
        " [2026-03-01 07:32:24] iteration {step:8}/       1 | consumed samples: {samples:12} | "
        "elapsed time per iteration (ms): {milliseconds:.1f} | learning rate: 3.000000E-05 | "
        "global batch size:   512 | lm loss: {loss:.6E} | load_balancing_loss: 1.000000E+00 | loss scale: 1.0 | "
        "grad norm: 0.042 | number of skipped iterations:   0 | number of nan iterations:   0 |\n"
    ),
    "nemo2-stdout": (
        "Training epoch 0, iteration {step}/1 | lr: 3.748e-06 | global_batch_size: 128 | global_step: {step} | "
        "reduced_train_loss: {loss:.4g} | train_step_timing in s: {time:.4g} | TFLOPS_per_GPU: {rate:.4g} | "
        "consumed_samples: {samples}\n"
    ),
    "nemo-dllogger": (
        'DLLL {{"timestamp": "1727488045.069335", "datetime": "2024-09-28 01:47:25.069335", '
        '"elapsedtime": "1584.755804", "type": "LOG", "step": {step}, "data": {{"reduced_train_loss": {loss}, '
        '"lr": 3.521739199641161e-05, "global_step": {step}.0, "consumed_samples": {samples}.0, '
        '"train_backward_timing in s": 5.173683166503906e-05, "grad_norm": 2.544804811477661, '
        '"train_step_timing in s": {time}, "epoch": 0}}}}\n'
    ),
    "nemo-dllogger-stdout": (
        "\rEpoch 0: :  90%|█████████ | 18/20 [08:39<00:57, v_num=None, reduced_train_loss=9.270, global_step=17.00, "
        "consumed_samples=9216.0, train_step_timing in s=27.50]DLL 2026-03-01 05:22:36.870786 - {step} "
        "reduced_train_loss : {loss}  lr : 1.2750000450978405e-06  global_step : {step}.0  "
        "consumed_samples : {samples}.0  train_backward_timing in s : 4.134178161621094e-05  "
        "grad_norm : 10.996647834777832  train_step_timing in s : {time}  epoch : 0 \n"
    ),
}
# What a person would grep for in each.
GREP_FOR = {
    "maxtext-stdout": "completed step",
    "maxtext-metrics": "step_time_seconds",
    "megatron-lm": "consumed samples",
    "megatron-bridge": "consumed samples",
    "nemo2-stdout": "train_step_timing",
    "nemo-dllogger": "train_step_timing",
    "nemo-dllogger-stdout": "train_step_timing",
}


def _entry(text):
    labels = {"cluster_name": "a3", "container_name": "workload", "namespace_name": "default", "pod_name": "train-0"}
    return {
        "insertId": "x8f1kq0c2m7d9e4b",
        "logName": "projects/demo/logs/stdout",
        "receiveTimestamp": "2026-03-01T07:32:25.127381264Z",
        "resource": {"labels": labels, "type": "k8s_container"},
        "severity": "INFO",
        "textPayload": text.rstrip("\n"),
        "timestamp": "2026-03-01T07:32:24.898259113Z",
    }


# How a log was saved: what starts the file, what becomes of each line, and what ends the file.
SAVED = {
    "plain": ("", lambda line: line, ""),
    "kubectl": ("", lambda line: f"[pod/train-0/workload] 2026-03-01T07:32:24.898259113Z {line}", ""),
    "cloud-logging-lines": ("", lambda line: json.dumps(_entry(line)) + "\n", ""),
    "cloud-logging-array": (
        "[\n",
        lambda line: textwrap.indent(json.dumps(_entry(line), indent=2), "  ") + ",\n",
        json.dumps(_entry("done")) + "\n]\n",
    ),
}


def write(file, trainer, saved, share, size):
    """Write `size` bytes in which `share` of the lines are steps of about 2 s, and return the number of steps."""
    chance, (start, save, end) = random.Random(1), SAVED[saved]
    noise = "".join(
        save(
            f"I0301 07:32:24.{chance.randrange(10**6):06} train-0:{chance.randrange(999)} NCCL INFO "
            f"Channel {n % 32:02}/0 : {n % 8}[{n % 8}] -> {chance.randrange(256)} via P2P/CUMEM "
            f"comm 0x{chance.getrandbits(48):x}\n"
        )
        for n in range(round(1 / share) - 1)
    ).encode()
    with file.open("wb") as log:
        log.write(start.encode())
        step = 0
        while log.tell() < size:
            time = chance.gauss(2, 0.01)
            values = {"time": time, "milliseconds": 1000 * time, "rate": 989 / time, "tokens": 8192 / time}
            line = STEP_LINES[trainer].format(step=step, samples=8 * step, loss=chance.gauss(7, 0.1), **values)
            log.write("".join(map(save, re.findall(".*\n", line))).encode() + noise)
            step += 1
        log.write(end.encode())
    return step
