import shlex

import pytest

HEAD = "kind: training\ncluster: local\nmodel: m\n"
ECHO = HEAD + "launch: {command: [echo]}\n"


def command(project, *arguments, recipe="demo"):
    return project.plan(*arguments, recipe=recipe)["resolved"]["launch"]["command"][1:]


def names(project):
    return [each["recipe"] for each in project.cli("check", "--json").json]


def test_the_least_recipe(project):
    project.write("recipes/demo.yaml", ECHO)
    plan = project.plan()
    assert (plan["gpus"], plan["image"], plan["timeout_s"]) == (0, None, 3600)


def test_values_arrive_as_typed(project):
    typed = ["1.10", "20260301", "12e4567", "2026-03-01", "10:29", "010", "no", "3.94e15", "0x1F", "1_000", "0.5"]
    project.write("recipes/demo.yaml", HEAD + "launch:\n  command:\n" + "".join(f"  - {w}\n" for w in ["echo", *typed]))
    assert command(project) == typed


def test_a_file_as_people_save_it(project):
    text = (
        "kind: training\ncluster: local\nmodel: m\n\nprecision: BF16\nimage: 1.10\ncampaigns: Nightly\noutputs:\n"
        "vars:\n  base: &base {A: 1}\n"
        "training: {window: 10:29, flops_per_sample: 3.94e15}\n"
        'launch: {command: [echo, "{{ image }}", "{{ precision }}"], env: {<<: *base, B: 2}}\n'
    )
    project.write("recipes/demo.yml", text.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = project.plan()["resolved"]
    assert recipe["launch"] == {"command": ["echo", "1.10", "bf16"], "env": {"A": "1", "B": "2"}, "files": []}
    assert (recipe["campaigns"], recipe["training"]) == (["nightly"], {"window": "10:29", "flops_per_sample": 3.94e15})


def test_templates(project):
    words = ["{{ ds }}", "{{ ds_nodash }}", "{{ image_repository }}", "{{ image_tag }}", "{{ half }}", "{{ steps }}"]
    launch = {"command": ["echo", *words, "{% raw %}{{ kept }}{% endraw %}", "${#list} {{ missing | default('-') }}"]}
    variables = {"half": "{{ double // 4 }}", "double": "{{ gpus * 2 }}"}
    project.recipe(gpus="8", image="host:5000/x:{{ ds }}", vars=variables, launch=launch)
    expected = ["2026-03-01", "20260301", "host:5000/x", "2026-03-01", "4", "20", "{{ kept }}", "${#list} -"]
    assert command(project, "--date", "2026-03-01") == expected


def test_the_runs_own_names(project):
    project.site(artifacts="gs://bucket/some/prefix/")
    project.recipe(
        launch={"command": ["echo", "{{ artifacts_bucket }}", "{{ artifacts_prefix }}", "{{ name }}", "{{ port }}"]}
    )
    plan = project.plan()
    bucket, prefix, name, port = plan["resolved"]["launch"]["command"][1:]
    assert (f"gs://{bucket}/{prefix}", name) == (f"{plan['artifacts']}/workload", plan["name"])
    assert 1024 < int(port) < 65536


def test_text_from_the_command_line_is_never_a_template_or_shell(project):
    hostile = "a, b: {{ 7 * 7 }} $(touch x) 'q'"
    project.recipe(vars={"note": ""}, launch={"command": ["echo", "{{ note }}", "<{{ image }}>"]})
    plan = project.plan("--set", f"note={hostile}", "--image", "{{ds}}")
    assert shlex.split(plan["launches"].splitlines()[1]) == ["echo", hostile, "<{{ds}}>"]


def test_set_overrides_recipe_keys(project):
    project.recipe()
    settings = ["steps=30", "gpus=2", "training.window=10:29", "launch.env.A.B=1.10", "precision=FP8"]
    recipe = project.plan(*(word for each in settings for word in ("--set", each)), "--timeout", "90s")["resolved"]
    assert recipe["training"] == {"steps": 30, "window": "10:29"}
    assert (recipe["gpus"], recipe["precision"], recipe["timeout"], recipe["launch"]["env"]["A.B"]) == (
        2,
        "fp8",
        90,
        "1.10",
    )


def test_extends_merges_mappings_and_keeps_each_files_paths(project):
    base = "launch: {command: [echo, base], env: {A: a, B: b}}\noutputs: out/{{ name }}\nname: base\n"
    project.write("shared/_base.yaml", HEAD + base)
    own = "extends: ../../shared/_base.yaml\nlaunch: {command: [echo], env: {B: null, C: c}}\n"
    project.write("recipes/team/demo.yaml", own)
    plan = project.plan()
    assert plan["resolved"]["launch"] == {"command": ["echo"], "env": {"A": "a", "C": "c"}, "files": []}
    assert plan["resolved"]["outputs"] == str(project.folder / "shared/out" / plan["name"])


def test_matrix_with_include_and_exclude(project):
    matrix = {
        "model": ["s", "l"],
        "gpus": [8, 16],
        "exclude": [{"model": "l", "gpus": 8}],
        "include": [{"model": "xl", "gpus": 64}],
    }
    project.recipe(matrix=matrix, name="{{ model }}-{{ gpus }}gpus")
    project.recipe("plain", matrix={"seed": [1, 2]})
    project.recipe("_base")
    assert names(project) == ["l-16gpus", "plain-1", "plain-2", "s-16gpus", "s-8gpus", "xl-64gpus"]
    recipe = project.plan(recipe="xl-*")["resolved"]
    assert (recipe["model"], recipe["gpus"]) == ("xl", 64)


def test_a_matrix_axis_can_feed_the_key_of_its_own_name(project):
    project.recipe(matrix={"model": ["s"]}, model="org/{{ model }}", name="demo")
    assert project.plan()["resolved"]["model"] == "org/s"


def test_a_recipe_by_path_outside_the_folder(project):
    assert project.plan(recipe=project.write("elsewhere/mine.yaml", ECHO))["recipe"] == "mine"


def test_a_recipe_may_leave_its_image_to_the_command_line(project):
    project.write("recipes/demo.yaml", HEAD + 'launch: {command: [echo, "{{ image }}"]}')
    assert project.cli("check").status == 0
    assert "give --image" in project.refusal("plan", "demo")
    assert command(project, "--image", "20260301") == ["20260301"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ECHO + "timout: 5", "unknown key 'timout'. Did you mean 'timeout'?"),
        (ECHO + "training: {stpes: 5}", "training: unknown key 'stpes'. Did you mean 'steps'?"),
        (ECHO + "model: n", "line 5: the key 'model' is repeated"),
        (ECHO + "gpus:\xa08\ntimeout: 5", "no-break space"),
        (ECHO + "image: {{ ds }}", "needs quotes"),
        (ECHO + "vars: [", "line 5"),
        (ECHO + "vars: &a {b: *a}", "recursive"),
        (ECHO + "vars: !!python/object/apply:os.getcwd []", "is not supported"),
        (ECHO + "timeout: soon", "'soon' is not a duration"),
        (ECHO + "gpus: -1", "gpus: Input should be greater than or equal to 0"),
        (ECHO + "gpus: true", "expected a number"),
        (ECHO + "campaigns: [nightlyy]", "not 'nightlyy'"),
        (ECHO + "campaigns: [nightly]\nimage: x", "never uses {{ image }}"),
        (ECHO + "training: {steps: 10, window: '5:20'}", "ends after the last of 10 steps"),
        (ECHO + "outputs: /data/results", "must hold {{ name }}"),
        (ECHO + "extends: _none.yaml", "is not a file"),
        (ECHO + "extends: demo.yaml", "extends itself"),
        (ECHO + "matrix: {gpus: []}", "no combination is left"),
        (ECHO + "matrix: {gpus: [1], exclude: [{gpu: 1}]}", "Did you mean 'gpus'?"),
        (ECHO + "matrix: {gpus: [1, 2]}\nname: same", "2 recipes are named 'same'"),
        (ECHO + "image: '{{ dss }}'", "unknown name 'dss'. Did you mean 'ds'? Braces"),
        (ECHO + "image: '{{ ds'", "unexpected end of template"),
        (ECHO + "vars: {a: '{{ b }}', b: '{{ a }}'}", "depends on itself"),
        (ECHO + "vars: {image: x}", "a name that benchwatch fills in"),
        (ECHO + "vars: {a: '{{ ds.__class__.__mro__ }}'}", "unsafe"),
        (ECHO + "vars: {a: '{{ artifacts_bucket }}'}", "not in a bucket"),
        (ECHO + "image: {repository: 'https://x/y:1'}", "is not a repository"),
        (ECHO + "image: {repository: x, tag: a}", "Did you mean 'tags'?"),
        (ECHO + "tracks: [a, b]", "tracks: expected a mapping"),
        (ECHO + "days: mon, thu", "several days are a list"),
        (ECHO + "overrides: {before: March, launch: {}}", "'March' is not a date"),
        (ECHO + "overrides: {before: 2026-03-01, launch: {comand: x}}", "Did you mean 'command'?"),
        (ECHO + "judge: {floors: {mfu: 45}}", "an MFU is a fraction"),
        (ECHO + "judge: {floors: {step_time_s: 2}}", "so it has no floor"),
        (ECHO + "judge: {min_change: 3}", "less than 1"),
        (ECHO + "reproducibility: {published: {steptime: 2}}", "Did you mean 'step_time_s'?"),
        (ECHO.replace("local", "locl"), "no cluster 'locl'. Did you mean 'local'?"),
        (ECHO.replace("training", "serving"), "'load' is required"),
        (ECHO.replace("model: m\n", ""), "'model' is required"),
        (HEAD, "'launch' is required"),
        (HEAD + "launch: {command: python train.py}", "Write the command as a list"),
        (HEAD + "launch: {helm: {chart: .}}", "is local, so it needs `launch.command`"),
        (HEAD + "launch: {helm: {chart: ../nowhere}}", "does not exist"),
        (HEAD + "launch: [a]", "launch: expected a mapping"),
        ("- a list", "expected a mapping"),
        (ECHO.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_file_and_the_cause(project, text, message):
    file = project.write("recipes/demo.yaml", text)
    error = project.refusal()
    assert message in error
    assert str(file) in error


def test_an_error_names_the_base_file_that_holds_it(project):
    base = project.write("recipes/_base.yaml", ECHO + "training: {stpes: 5}")
    project.write("recipes/demo.yaml", "extends: _base.yaml")
    assert project.refusal().startswith(f"{base}: training: unknown key")


def test_one_bad_recipe_does_not_stop_another(project):
    project.write("recipes/bad.yaml", "[")
    project.recipe()
    assert project.plan()["recipe"] == "demo"
    assert [bool(each["error"]) for each in project.cli("check", "--json").json] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dmeo"], "Did you mean 'demo'?"),
        (["missing.yaml"], "cannot be read"),
        (["demo", "--date", "01/03/2026"], "not a date"),
        (["demo", "--timeout", "soon"], "--timeout"),
        (["demo", "--set", "gpus"], "KEY=VALUE"),
        (["demo", "--set", "gpsu=1"], "Did you mean 'gpus'?"),
        (["demo", "--set", "training.stpes=1"], "Did you mean 'steps'?"),
        (["demo", "--image", "good", "--image", "two words"], "not an image name"),
        (["demo", "--artifacts", "s3://bucket"], "gs://bucket/prefix"),
    ],
)
def test_bad_arguments_launch_nothing(project, arguments, message):
    project.recipe()
    assert message in project.refusal("run", *arguments)
    assert not (project.folder / "var").exists()
