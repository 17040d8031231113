"""Logs in each trainer's format, from a list of step times."""

import json

WARM = [60.0, 0.002, 0.002] + [2.0] * 17


def maxtext_lines(times=WARM, first=0, loss=9.5, prefix=""):
    return [
        f"{prefix}completed step: {step}, seconds: {time:.3f}, TFLOP/s/device: {989 / time:.3f}, "
        f"Tokens/s/device: {8192 / time:.3f}, total_weights: 65536, loss: {loss - step / 100:.3f}\n"
        for step, time in enumerate(times, first)
    ]


def maxtext_scalars(step, time):
    return {
        "perf/step_time_seconds": time,
        "perf/per_device_tflops": 989.0,
        "perf/per_device_tflops_per_sec": 989 / time,
        "perf/per_device_tokens_per_sec": 8192 / time,
        "learning/loss": 9.5 - step / 100,
    }


def maxtext_metrics(times=WARM, first=0):
    rows = [{**maxtext_scalars(step, time), "step": float(step)} for step, time in enumerate(times, first)]
    return [json.dumps(row) + "\n" for row in rows]


def write_events(folder, times=WARM, first=0, config=None):
    """With the library that MaxText uses."""
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(folder), filename_suffix=f".{first}") as writer:
        for key, value in (config or {}).items():
            writer.add_text(key, str(value))
        for step, time in enumerate(times, first):
            for tag, value in maxtext_scalars(step, time).items():
                writer.add_scalar(tag, value, step)
    return next(folder.glob(f"events.*.{first}"))


def _dllogger_records(times, config):
    yield "PARAMETER", {f"cfg/{key}": value for key, value in config.items()}
    for step in range(len(times)):
        recent = times[max(0, step - 4) : step + 1]
        yield step, {"reduced_train_loss": 9.5, "train_step_timing in s": sum(recent) / len(recent), "epoch": 0}


def dllogger_file(times, config):
    records = _dllogger_records(times, config)
    return [f"DLLL {json.dumps({'type': 'LOG', 'step': step, 'data': data})}\n" for step, data in records]


def dllogger_output(times, config):
    bar = "Epoch 0: :  10%|█  | 2/20 [00:26<04:00, train_step_timing in s=77.70]"
    return [
        f"\r{bar}DLL 2026-03-01 10:20:36.785939 - {step} {'  '.join(f'{k} : {v}' for k, v in data.items())} \n"
        for step, data in _dllogger_records(times, config)
    ]


def nemo2_lines(times, last):
    return [
        f"Training epoch 0, iteration {step}/{last} | lr: 2e-06 | global_batch_size: 8 | global_step: {step} | "
        f"reduced_train_loss: 9.5 | train_step_timing in s: {time:.4g} | TFLOPS_per_GPU: {2498 / time:.4g} | "
        f"consumed_samples: {8 * step}\n"
        for step, time in enumerate(times)
    ]


def megatron_lines(times, interval=1, total=None, rate=True, norm="1.5"):
    lines = []
    for index, time in enumerate(times, 1):
        throughput = f"throughput per GPU (TFLOP/s/GPU): {989 / time:.1f} | " if rate else ""
        lines.append(
            f" [2026-03-01 07:32:24] iteration {index * interval:8}/{total or len(times) * interval:8} | "
            f"consumed samples: {8 * index:12} | elapsed time per iteration (ms): {time * 1000:.1f} | {throughput}"
            f"global batch size:     8 | lm loss: 9.500000E+00 | grad norm: {norm} | number of nan iterations:   0 |\n"
        )
    return lines


def bridge_rates(times):
    return [f"Step Time : {time:.2f}s GPU utilization: {989 / time:.1f}MODEL_TFLOP/s/GPU\n" for time in times]


def steps_with(losses, times=None):
    """The least that a trainer can print."""
    times = times or [2.0] * len(losses)
    return [
        f"completed step: {step}, seconds: {time:.4f}, loss: {loss}\n"
        for step, (time, loss) in enumerate(zip(times, losses, strict=True))
    ]


def megatron_fp16_line(step, loss=7.0, scale=4096.0, norm="1.5", skipped=0, nans=0):
    """Megatron leaves the loss out if it skipped every iteration since the last line."""
    printed = "" if loss is None else f"lm loss: {loss:.6E} | "
    return (
        f" iteration {step:8}/      30 | consumed samples: {8 * step:12} | elapsed time per iteration (ms): 2000.0 | "
        f"global batch size:     8 | {printed}loss scale: {scale} | grad norm: {norm} | "
        f"number of skipped iterations: {skipped:3} | number of nan iterations: {nans:3} |\n"
    )
