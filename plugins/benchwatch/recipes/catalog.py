"""Finds the recipes in a site's folder and repositories, and selects those that a command names."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchwatch.model.errors import InputError, suggest
from benchwatch.model.site import RecipeRepository, Site
from benchwatch.recipes.recipe_template import RecipeTemplate, read_templates
from benchwatch.recipes.repositories import configs_in, is_taken, template_of

_SUFFIXES = (".yaml", ".yml")
Configs = dict[Path, list[RecipeRepository]]
"""The config files in the site's recipe repositories, each with the repository entries whose `only` matches it."""


@dataclass(frozen=True)
class Catalog:
    templates: list[RecipeTemplate]
    broken: dict[str, str]
    """The error for each recipe that cannot be read, by its name or its file's stem. It hides no other recipe."""

    @property
    def renames(self) -> dict[str, str]:
        """The present name for each name in a `renamed_from`."""
        return {old: template.name for template in self.templates for old in _earlier_names(template)}


def read_catalog(site: Site) -> Catalog:
    catalog = _all_recipes(site)
    return _with_renames_checked(catalog, catalog) if catalog.renames else catalog


def _all_recipes(site: Site) -> Catalog:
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


def renames_in(site: Site) -> dict[str, str]:
    """Return the renames of the site's recipes. A site may have the stores without the recipes, and then has none."""
    try:
        return read_catalog(site).renames
    except InputError:
        return {}


def _earlier_names(template: RecipeTemplate) -> list[str]:
    with suppress(InputError):  # Planning the recipe says what is wrong.
        return template.membership.renamed_from if "renamed_from" in template.data else []
    return []


def _with_renames_checked(chosen: Catalog, whole: Catalog) -> Catalog:
    """A recipe counts as broken if it would take the history of a recipe that exists, or that another claims too."""
    known = {(each.file.resolve(), each.name): each for each in (*whole.templates, *chosen.templates)}.values()
    files, claims = {each.name: str(each.file) for each in known}, defaultdict(set)
    for template in known:
        for old in _earlier_names(template):
            claims[old].add(template.name)
    broken = {}
    for template in chosen.templates:
        for old in _earlier_names(template):
            where = f"{template.file}: renamed_from:"
            if old == template.name:
                broken[template.name] = f"{where} '{old}' is the recipe's own name. List only its earlier names."
            elif old in files or old in whole.broken:
                broken[template.name] = (
                    f"{where} the recipe '{old}' still exists{f' in {files[old]}' if old in files else ''}. "
                    "Remove that recipe if it was renamed, or else take its name out of renamed_from."
                )
            elif len(claims[old]) > 1:
                broken[template.name] = (
                    f"{where} '{old}' is claimed by {' and '.join(sorted(claims[old]))}, "
                    "but only one recipe can take over its history."
                )
    return Catalog([each for each in chosen.templates if each.name not in broken], chosen.broken | broken)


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
            for template in (
                [template_of(file, each) for each in configs[file]] if file in configs else read_templates(file)
            ):
                by_name[template.name].append(template)
        except InputError as error:
            broken[file.stem if file.stem not in broken else str(file)] = str(error)
    for name, templates in by_name.items():
        if len(templates) > 1:
            places = " and ".join(dict.fromkeys(str(template.file) for template in templates))
            broken[name] = f"{places}: {len(templates)} recipes are named '{name}'; give each a `name` of its own"
    return Catalog([templates[0] for templates in by_name.values() if len(templates) == 1], broken)


def select(site: Site, wanted: Sequence[str]) -> Catalog:
    """Return the recipes that `wanted` names, by path, name or glob of names. An empty list selects all recipes."""
    if not wanted:
        return read_catalog(site)
    templates: dict[tuple[Path, str], RecipeTemplate] = {}
    broken: dict[str, str] = {}
    everything = None
    for pattern in wanted:
        if pattern.lower().endswith(_SUFFIXES):
            file, configs = Path(pattern).absolute(), _configs(site)
            if configs.get(file.resolve()) == []:
                raise InputError(f"{file} is left out by the `only` of the site's recipe_repositories")
            found = _read_files([file.resolve() if file.resolve() in configs else file], configs)
            if found.renames:
                found = _with_renames_checked(found, _all_recipes(site) if Path(site.recipes).is_dir() else found)
        else:
            everything = everything or read_catalog(site)
            found = _matching(everything, pattern)
        templates |= {(template.file.resolve(), template.name): template for template in found.templates}
        broken |= found.broken
    return Catalog(list(templates.values()), broken)


def _matching(catalog: Catalog, pattern: str) -> Catalog:
    names = [*(template.name for template in catalog.templates), *catalog.broken]
    chosen = {pattern} if pattern in names else {name for name in names if fnmatchcase(name, pattern)}
    if not chosen:
        unread = "".join(f"\nNot read: {reason}" for reason in catalog.broken.values())
        raise InputError(f"No recipe is called '{pattern}'. {suggest(pattern, names)}{unread}")
    broken = {name: reason for name, reason in catalog.broken.items() if name in chosen}
    return Catalog([template for template in catalog.templates if template.name in chosen], broken)
