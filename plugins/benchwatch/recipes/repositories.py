"""Makes recipes from a repository of MaxText and NeMo configs, whose file names say what they measure."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from benchwatch.model.errors import InputError
from benchwatch.model.site import RecipeRepository
from benchwatch.recipes.recipe_template import RecipeTemplate, merged
from benchwatch.recipes.rendering import Verbatim

_PATTERN = "<hardware>_<model>_<N>gpus_<precision>_<framework>[_pgle].yaml"
_NAME = re.compile(r"([^_]+)_([^_]+)_([1-9]\d{0,6})gpus_([^_]+)_([^_]+)(?:_pgle)?")


def configs_in(repository: RecipeRepository) -> list[Path]:
    folder = Path(repository.path, "recipes")
    if not folder.is_dir():
        raise InputError(f"recipe_repositories: {folder} does not exist")
    files = (path for path in sorted(folder.glob("*/*")) if path.suffix.lower() in (".yaml", ".yml"))
    return [path for path in files if not any(part.startswith(("_", ".")) for part in path.parts[-2:])]


def is_taken(file: Path, repository: RecipeRepository) -> bool:
    """Return whether the config's name matches the repository's `only` patterns."""
    return any(fnmatchcase(file.stem, pattern) for pattern in repository.only)


def template_of(file: Path, repository: RecipeRepository) -> RecipeTemplate:
    """Return the recipe for a config file. Its batch size and the like are read later, when the run is planned."""
    if not (name := _NAME.fullmatch(file.stem)):
        raise InputError(f"{file} is not named like {_PATTERN}. Rename it, or leave it out with `only`.")
    hardware, model, gpus, precision, framework = (Verbatim.at(part, file) for part in name.groups())
    candidates = [
        Path(repository.path, f"values/{stem}_values.yaml") for stem in (file.stem, f"{hardware}_{framework}")
    ]
    if not (values := next(filter(Path.is_file, candidates), None)):
        raise InputError(f"{file} has no values: neither {candidates[0]} nor {candidates[1].name} exists")
    helm = {key: getattr(repository, key) for key in ("source", "chart", "launcher", "bucket")}
    data = {
        "kind": "training",
        "cluster": repository.cluster,
        "image": repository.image,
        "model": model,
        "gpus": int(gpus),
        "precision": precision,
        "framework": framework,
        "campaigns": ["nightly"],
        "vars": {"hardware": hardware, "framework": framework},
        "launch": {"helm": {**helm, "config": Verbatim.at(str(file), file), "values": Verbatim.at(str(values), file)}},
    }
    return RecipeTemplate(file.stem, file, merged(data, repository.defaults), {})
