"""The recipes in a site's folder, and which of them a command line means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchwatch.model.errors import InputError, suggest
from benchwatch.recipes.drafts import Draft, read_drafts

_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Catalog:
    drafts: list[Draft]
    broken: dict[str, str]
    """Why, by recipe name or else by the file's stem. One bad file does not hide the others."""


def read_catalog(folder: Path) -> Catalog:
    if not folder.is_dir():
        raise InputError(f"The recipes folder {folder} does not exist; the site's `recipes` key names it.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    ]
    return _read_files(files)


def _read_files(files: Sequence[Path]) -> Catalog:
    by_name, broken = defaultdict(list), {}
    for file in files:
        try:
            for draft in read_drafts(file):
                by_name[draft.name].append(draft)
        except InputError as error:
            broken[file.stem if file.stem not in broken else str(file)] = str(error)
    for name, drafts in by_name.items():
        if len(drafts) > 1:
            places = " and ".join(dict.fromkeys(str(draft.file) for draft in drafts))
            broken[name] = f"{places}: {len(drafts)} recipes are named '{name}'; give each a `name` of its own"
    return Catalog([drafts[0] for drafts in by_name.values() if len(drafts) == 1], broken)


def select(folder: Path, wanted: Sequence[str]) -> Catalog:
    """Each of `wanted` is a path, a name or a glob of names; none means all."""
    if not wanted:
        return read_catalog(folder)
    drafts: dict[tuple[Path, str], Draft] = {}
    broken: dict[str, str] = {}
    everything = None
    for pattern in wanted:
        if pattern.lower().endswith(_SUFFIXES):
            found = _read_files([Path(pattern).absolute()])
        else:
            everything = everything or read_catalog(folder)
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
