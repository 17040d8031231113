"""Step numbers that repeat."""

from hypothesis import given
from hypothesis import strategies as st

from benchwatch.metrics.files import read_run
from benchwatch.metrics.formats.maxtext import OUTPUT
from benchwatch.metrics.runs import split_runs
from benchwatch.metrics.trace import Step, Trace
from tests.support import logs


def test_each_run_in_a_file_is_reported(parse):
    runs = parse(logs.maxtext_lines([2.0] * 20) + logs.maxtext_lines([3.0] * 30))
    assert [(run["metrics"]["step_time_s"], run["last_step"]) for run in runs] == [(2.0, 19), (3.0, 29)]


@given(hosts=st.integers(2, 8), steps=st.integers(3, 30), random=st.randoms())
def test_hosts_that_print_the_same_steps_are_one_run(hosts, steps, random):
    clocks = [sorted(step + random.uniform(0, 1.9) for step in range(steps)) for _ in range(hosts)]
    logged = [(time, step) for clock in clocks for step, time in enumerate(clock)]
    [run] = split_runs(Trace(OUTPUT, None), [Step(step, 1.0, loss=9.0 - step) for _, step in sorted(logged)])
    assert run.steps.numbers == list(range(steps))


def test_whole_logs_of_several_pods_in_one_file_are_one_run(parse):
    [run] = parse([line for pod in range(3) for line in logs.maxtext_lines(prefix=f"[pod/train-{pod}/workload] ")])
    assert run["valid"]


def test_a_restart_replaces_repeated_steps_and_warms_up_again(parse):
    [run] = parse(logs.maxtext_lines([9.0] * 12) + logs.maxtext_lines([60.0, 0.002, 0.002] + [2.0] * 17, first=10))
    assert (run["window_first"], run["window_last"]) == (13, 29)
    assert (run["metrics"]["step_time_min_s"], run["metrics"]["step_time_max_s"]) == (2.0, 2.0)


def test_event_files_of_a_restart_are_joined(parse, project):
    logs.write_events(project.folder / "run", [9.0] * 12)
    logs.write_events(project.folder / "run", logs.WARM, first=10)
    [run] = parse(project.folder / "run")
    assert (run["window_first"], run["last_step"], run["metrics"]["step_time_max_s"]) == (13, 29, 2.0)


def test_chunks_of_metrics_are_one_stretch(parse, project):
    for first in (0, 10, 20):
        name = f"run/metrics_step_{first:06}_to_step_{first + 9:06}.txt"
        project.write(name, "".join(logs.maxtext_metrics([2.0] * 10, first)))
    [run] = parse(project.folder / "run")
    assert (run["window_first"], run["window_last"]) == (10, 29)


def test_a_folder_reports_a_run_once_however_often_it_was_logged(parse, project):
    logs.write_events(project.folder / "run/tensorboard")
    for rank in (0, 7):
        project.write(f"run/logs/{rank}.log", "".join(logs.maxtext_lines()))
    assert [run["format"] for run in parse(project.folder / "run")] == ["maxtext-events"]


def test_a_folder_of_different_runs_reports_each(parse, project):
    for name, time in (("a", 2.0), ("b", 3.0)):
        project.write(f"runs/{name}.log", "".join(logs.maxtext_lines([time] * 20)))
    assert [run["metrics"]["step_time_s"] for run in parse(project.folder / "runs")] == [2.0, 3.0]


def test_a_workloads_files_outrank_its_output_unless_they_are_empty(project):
    written, output = project.folder / "written", project.folder / "output"
    project.write("output/pod.log", "Config param max_target_length: 4096\n" + "".join(logs.maxtext_lines()))
    logs.write_events(written, times=[])
    assert read_run(written, output).format.name == "maxtext-stdout"
    project.write("written/metrics.txt", "".join(logs.maxtext_metrics()))
    run = read_run(written, output)
    assert (run.format.name, run.config.sequence_length) == ("maxtext-metrics", 4096)


def test_a_whole_run_does_not_vouch_for_the_crashed_one_after_it(project):
    project.write("output/pod.log", "".join(logs.maxtext_lines() + logs.maxtext_lines([2.0] * 4)))
    assert read_run(project.folder / "none", project.folder / "output").last_step == 3
