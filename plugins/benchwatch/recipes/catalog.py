"""The recipes in a site's folder and repositories, and which of them a command line means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.site import RecipeRepository, Site
from benchwatch.recipes.drafts import Draft, read_drafts
from benchwatch.recipes.repositories import configs_in, draft_of, is_taken

_SUFFIXES = (".yaml", ".yml")
Configs = dict[Path, list[RecipeRepository]]
"""The files of the site's recipe repositories, each with the entries that take it."""


@dataclass(frozen=True)
class Catalog:
    drafts: list[Draft]
    broken: dict[str, str]
    """Why, by recipe name or else by the file's stem. One bad file does not hide the others."""


def read_catalog(site: Site) -> Catalog:
    folder, configs = Path(site.recipes), _configs(site)
    if not folder.is_dir() and not site.recipe_repositories:
        raise InputError(f"The recipes folder {folder} does not exist; the site's `recipes` key names it.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    ]
    return _read_files(list(dict.fromkeys([*files, *configs])), configs)


def _configs(site: Site) -> Configs:
    configs: Configs = defaultdict(list)
    for repository in site.recipe_repositories:
        for file in configs_in(repository):
            configs[file] += [repository] * is_taken(file, repository)
    return dict(configs)


def _read_files(files: Sequence[Path], configs: Configs) -> Catalog:
    by_name, broken = defaultdict(list), {}
    for file in files:
        try:
            for draft in [draft_of(file, each) for each in configs[file]] if file in configs else read_drafts(file):
                by_name[draft.name].append(draft)
        except InputError as error:
            broken[file.stem if file.stem not in broken else str(file)] = str(error)
    for name, drafts in by_name.items():
        if len(drafts) > 1:
            places = " and ".join(dict.fromkeys(str(draft.file) for draft in drafts))
            broken[name] = f"{places}: {len(drafts)} recipes are named '{name}'; give each a `name` of its own"
    return Catalog([drafts[0] for drafts in by_name.values() if len(drafts) == 1], broken)


def select(site: Site, wanted: Sequence[str]) -> Catalog:
    """Each of `wanted` is a path, a name or a glob of names; none means all."""
    if not wanted:
        return read_catalog(site)
    drafts: dict[tuple[Path, str], Draft] = {}
    broken: dict[str, str] = {}
    everything = None
    for pattern in wanted:
        if pattern.lower().endswith(_SUFFIXES):
            file, configs = Path(pattern).absolute(), _configs(site)
            if configs.get(file.resolve()) == []:
                raise InputError(f"{file} is left out by the `only` of the site's recipe_repositories")
            found = _read_files([file.resolve() if file.resolve() in configs else file], configs)
        else:
            everything = everything or read_catalog(site)
            found = _matching(everything, pattern)
        drafts |= {(draft.file.resolve(), draft.name): draft for draft in found.drafts}
        broken |= found.broken
    return Catalog(list(drafts.values()), broken)


def _matching(catalog: Catalog, pattern: str) -> Catalog:
    names = [*(draft.name for draft in catalog.drafts), *catalog.broken]
    chosen = {pattern} if pattern in names else {name for name in names if fnmatchcase(name, pattern)}
    if not chosen:
        unread = "".join(f"\nNot read: {reason}" for reason in catalog.broken.values())
        raise InputError(f"No recipe is called '{pattern}'. {suggest(pattern, names)}{unread}")
    broken = {name: reason for name, reason in catalog.broken.items() if name in chosen}
    return Catalog([draft for draft in catalog.drafts if draft.name in chosen], broken)
