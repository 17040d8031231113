"""What is refused, and what is written, before anything is submitted."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchwatch.launchers.slurm.engines import SHIPPED
from benchwatch.launchers.slurm.job import for_pyxis
from benchwatch.launchers.slurm.placement import place
from benchwatch.model.profiler import load_from
from benchwatch.model.slurm import Slurm
from tests.support.serving import LOAD
from tests.support.slurm import AGGREGATED, FLAGS

AGG = "--agg-nodes=4 --agg-workers=2"
DISAGG = "--prefill-nodes=4 --prefill-workers=2 --decode-nodes=4 --decode-workers=1"
FRONTENDS = "--enable-multiple-frontends --num-additional-frontends"
SIZES = st.tuples(st.integers(1, 6), st.integers(1, 6))


def dry_run(project, flags, *more):
    return project.cli("slurm", *FLAGS, *flags.split(), *more, "--dry-run")


@pytest.fixture(autouse=True)
def _in_a_plain_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cluster(project):
    project.site(clusters={"local": {"kind": "local"}, "s": {"kind": "slurm", "workdir": "/w", "gpus_per_node": 4}})

    def recipe(launch, **keys):
        kind = {"kind": "training"} if "command" in launch else {"kind": "serving", "load": LOAD}
        settings = {**kind, "cluster": "s", "model": "m", "image": "a:1", "launch": launch, **keys}
        project.write("recipes/demo.yaml", settings)

    return recipe


@given(
    st.dictionaries(st.just("agg"), SIZES, min_size=1) | st.fixed_dictionaries({"prefill": SIZES, "decode": SIZES}),
    st.data(),
)
def test_placement(roles, data):
    keys = {f"{role}_workers": workers for role, (workers, _) in roles.items()}
    keys |= {f"{role}_nodes": workers * size for role, (workers, size) in roles.items()}
    nodes = sum(workers * size for workers, size in roles.values())
    more = data.draw(st.none() | st.integers(0, nodes - 2) if nodes > 1 else st.none())
    placement = place(Slurm(**keys, enable_multiple_frontends=more is not None, num_additional_frontends=more or 0))
    assert [rank.node for rank in placement.ranks] == list(range(nodes))
    assert [rank.role for rank in placement.ranks] == [
        r for r in sorted(roles, reverse=True) for _ in range(keys[f"{r}_nodes"])
    ]
    for role, (workers, size) in roles.items():
        for worker in range(workers):
            own = [rank for rank in placement.ranks if (rank.role, rank.worker) == (role, worker)]
            assert [(r.rank, r.leader, r.nodes) for r in own] == [(n, own[0].node, size) for n in range(size)]
    assert len(set(placement.frontends) & set(range(nodes))) == len(placement.frontends) == 1 + (more or 0)
    assert (placement.head, placement.nginx) == ((0, None) if more is None else (1, 0))
    assert (placement.frontends[0], placement.nginx in placement.frontends) == (placement.head, False)


@pytest.mark.parametrize(("nodes", "more", "expected"), [(6, 2, [1, 2, 4]), (7, 4, [1, 2, 3, 4, 5]), (9, 2, [1, 2, 6])])
def test_nginx_points_at_the_frontends_that_are_started(project, nodes, more, expected):
    lines = dry_run(project, f"--agg-nodes={nodes} --agg-workers=1 {FRONTENDS}={more}").out.splitlines()
    assert [int(line.split()[1]) for line in lines if line.startswith("on_node") and " frontend_" in line] == expected
    assert "write_nginx_conf " + " ".join(f'"${{addresses[{node}]}}"' for node in expected) in lines


def test_the_defaults_are_those_of_dynamos_script(project):
    script = dry_run(project, DISAGG).out
    directives = ["job-name=dynamo_setup", "partition=batch", "time=04:00:00", "nodes=8", "ntasks=8", "account=perf"]
    expected = [*(f"#SBATCH --{each}\n" for each in directives), "find_addresses eth3", "%j_2P_1D_", "nvcr.io#a/b:1"]
    expected += ["gb200-fp4/disagg/default.sh decode", "TOTAL_NODES=4 TOTAL_GPUS=32", "DUMP_CONFIG_PATH="]
    assert [each for each in expected if each not in script] == []
    assert ("--gpus" in script, "in_job.py" in script) == (False, False)
    assert "gb200-fp8/agg/default.sh\n" in dry_run(project, f"{AGG} --gpu-type=GB200-fp8-prefill").out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give either --agg-nodes and --agg-workers"),
        (f"{AGG} --decode-nodes=1", "not both"),
        ("--agg-nodes=2", "aggregated mode also needs --agg-workers"),
        ("--prefill-nodes=2 --prefill-workers=1", "also needs --decode-nodes and --decode-workers"),
        ("--agg-nodes=2 --agg-workers=0", "--agg-workers: Input should be greater than 0"),
        ("--agg-nodes=-2 --agg-workers=1", "--agg-nodes: Input should be greater than"),
        (f"{AGG} --gpus-per-node=0", "--gpus-per-node: Input"),
        (f"{AGG} --retries=-1", "--retries: Input"),
        (f"{AGG} {FRONTENDS}=-1", "--num-additional-frontends: Input"),
        ("--agg-nodes=3 --agg-workers=2", "--agg-nodes (3) do not divide among --agg-workers (2)"),
        (f"{AGG} --gpu-type=h100", "unknown GPU type 'h100'. For agg, benchwatch ships: gb200-fp4, gb200-fp8"),
        (f"{DISAGG} --gpu-type=gb200-fp8-prefill", "unknown GPU type"),
        (f"{AGG} --script-variant=../fast", "For gb200-fp4/agg, benchwatch ships: default"),
        (f"{AGG} --scripts-dir=.", "has no engine script like"),
        (f"{AGG} --scripts-dir=nowhere", "nowhere does not exist"),
        (f"{AGG} {FRONTENDS}=3", "too many frontends"),
        ("--agg-nodes=1 --agg-workers=1 --enable-multiple-frontends", "too many frontends"),
        (f"{AGG} --num-additional-frontends=1", "goes with --enable-multiple-frontends"),
        (f"{AGG} --profiler=isl=1", "'type' is required"),
        (f"{AGG} --profiler=type=locust", "Known: vllm, sglang, gap, manual"),
        (f"{AGG} --profiler=type=gap;isl=1", "needs osl, concurrencies"),
        (f"{AGG} --profiler=type=gap,isl=1", "is not one key=value"),
        (f"{AGG} --profiler=type=gap;concurrency=1", "Did you mean 'concurrencies'?"),
        (f"{AGG} --profiler=type=gap;isl=1;isl=2", "'isl' is given twice"),
        (f"{AGG} --profiler=type=gap;isl=1;osl=1;concurrencies=1,2", "like 16x2048"),
        (f"{AGG} --profiler=type=gap;isl=1;osl=1;concurrencies=2x2", "listed twice"),
        (f"{AGG} --profiler=type=vllm;isl=1;osl=1;concurrencies=1;req-rate=0", "neither inf nor a number above 0"),
        (f"{AGG} --time-limit=4h", "not a time like 04:00:00"),
        (f"{AGG} --extra-slurm-args=output=x", "--output is benchwatch's to set"),
        (f"{AGG} --extra-slurm-args=dependency=afterok:1?afterok:2 --retries=1", "cannot keep a dependency with '?'"),
        (f"{AGG} --model-dir=/a,b", "pyxis cannot mount '/a,b'"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(project, flags, cause):
    outcome = dry_run(project, flags)
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err


def test_a_name_cannot_add_a_line_to_the_script(project):
    assert "control character" in dry_run(project, AGG, "--job-name=a\nrm -r b").err


def test_profiler_text_is_read_with_any_spacing():
    clean = load_from("type=vllm; isl=8192; osl=1024; concurrencies=16x2048; req-rate=0.5")
    assert (clean["isl"], clean["concurrency"], clean["request_rate"]) == (8192, [16, 2048], [0.5])
    assert load_from("\tType = VLLM;isl= 8192 ;\nosl =1024;;concurrencies=16 X 2048;req_rate=.5;") == clean
    assert (load_from(" "), load_from("type=manual")) == (None, None)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("host:5000/a/b:1@sha256:abc", "host:5000#a/b:sha256:abc"),
        ("docker.io/lmsysorg/sglang", "registry-1.docker.io#lmsysorg/sglang"),
        *((same, same) for same in ("lmsysorg/sglang:v1", "nvcr.io#a/b:1", "/lustre/my.image/a.sqsh")),
    ],
)
def test_images_are_written_as_enroot_reads_them(image, expected):
    assert for_pyxis(image) == expected


def test_every_script_passes_shellcheck(project, cluster, tmp_path):
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not on PATH")
    odd, load = """/it's a "name" $(x) `y` *""", "--profiler=type=gap;isl=1;osl=1;concurrencies=1"
    scripts = [
        dry_run(project, AGG).out,
        dry_run(project, f"{AGG} {load} --no-container --disable-config-dump").out,
        dry_run(project, f"{DISAGG} {FRONTENDS}=2 {load} --run-in-ci", f"--model-dir={odd}", f"--job-name={odd}").out,
    ]
    for launch in ({"command": ["train", odd], "env": {"A": odd}, "container": {"mounts": odd}}, {"command": "train"}):
        cluster(launch)
        scripts.append(project.plan()["launches"])
    for number, script in enumerate(scripts):
        assert "supervise '" in script or "supervise nothing" in script
        (tmp_path / f"{number}.sh").write_text(script)
    checked = subprocess.run(
        ["shellcheck", *tmp_path.glob("*.sh"), *SHIPPED.rglob("*.sh")], capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout) == (0, "")


SERVER = {**AGGREGATED, "model_dir": "/m"}


@pytest.mark.parametrize(
    ("launch", "keys", "cause"),
    [
        ({"slurm": SERVER}, {"gpus": 4}, "`gpus` is 4, but the rendered workload asks for 8"),
        ({"slurm": SERVER}, {"cluster": "local"}, "are for Slurm"),
        ({"slurm": SERVER}, {"kind": "training", "load": None}, "takes a `command` too"),
        ({"slurm": AGGREGATED}, {}, "model_dir is required"),
        ({"slurm": SERVER | {"model_dir": "weights"}}, {}, "must start with /"),
        ({"slurm": SERVER | {"nodes": 2}}, {}, "`slurm.nodes` goes with `command`"),
        ({"slurm": SERVER | {"profiler": "type=manual"}}, {}, "measures nothing"),
        ({"slurm": SERVER | {"profiler": "type=gap;isl=1;osl=1;concurrencies=1"}}, {}, "load.isl, which is given too"),
        ({"slurm": SERVER | {"extra_slurm_args": "hold"}}, {}, "nobody would release"),
        ({"command": "a", "slurm": SERVER}, {}, "not with `command`"),
        ({"command": "a"}, {"gpus": 6}, "do not fill whole nodes of 4"),
        ({"command": "a", "slurm": {"nodes": 1}}, {"gpus": 8}, "do not divide among 1 nodes of 4"),
        ({"command": "a", "env": {"A;B": 1}}, {}, "not a name that a job's script can export"),
        ({"command": "a", "files": "missing"}, {}, "missing does not exist"),
        ({"command": "a"}, {"campaigns": "nightly"}, "never uses {{ image }}"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(project, cluster, launch, keys, cause):
    cluster(launch, **keys)
    assert cause in project.refusal()


def test_a_series_follows_the_files_and_the_topology_and_not_the_way_to_the_cluster(project, cluster):
    def fingerprint(launch, **keys):
        cluster(launch, **keys)
        return project.planned()[0].fingerprint_parts

    project.write("recipes/config.yaml", "batch: 1")
    command = {"command": ["train", "--config=config.yaml"], "container": True}
    first = fingerprint(command)
    assert fingerprint(command | {"slurm": {"retries": 2, "account": "b"}}, image="a:2") == first
    project.write("recipes/config.yaml", "batch: 2")
    assert [key for key, value in fingerprint(command).items() if first[key] != value] == ["launch.files"]
    variants = [{}, {"gpu_type": "gb200-fp8"}, {"agg_workers": 2}, {"enable_multiple_frontends": True}]
    assert len({str(fingerprint({"slurm": SERVER | each})) for each in variants}) == 4
