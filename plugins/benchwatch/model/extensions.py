"""Finds the launchers and notifiers that other packages offer through entry points, and validates their settings."""

import inspect
from functools import cache, cached_property
from importlib.metadata import EntryPoints, entry_points
from typing import Any, ClassVar, TypeVar

from pydantic import ConfigDict, GetJsonSchemaHandler, TypeAdapter, ValidationError, ValidationInfo, model_validator
from pydantic_core import CoreSchema, core_schema

from benchwatch.model.errors import InputError, describe_error, suggest
from benchwatch.model.fields import Section, UnknownKeyError

LAUNCHERS, NOTIFIERS = "benchwatch.launchers", "benchwatch.notifiers"


class Extension:
    """The base of the classes that entry points name. `settings_model` describes the keys that users may write."""

    settings_model: ClassVar[type[Section]]
    stored_settings: Any = None

    @cached_property
    def settings(self) -> Any:
        """Return the user's settings as a `settings_model`. They are read late, since a release may not need them."""
        try:
            return self.settings_model.model_validate(self.stored_settings)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InputError(
                f"{type(self).__name__} cannot read the settings that were stored for it ({problems}). "
                "Has its package changed since the run was planned?"
            ) from None


Base = TypeVar("Base", bound=Extension)


@cache
def installed(group: str) -> EntryPoints:
    """Return a group's entry points. Listing them is slow, so it is done only for a key that is not built in."""
    return entry_points(group=group)


def load_extension(group: str, name: str, base: type[Base]) -> type[Base]:
    """Import the class that an entry point names, or raise an InputError that says what is wrong with it."""
    entries = list(installed(group).select(name=name))
    packages = " and ".join(sorted(entry.dist.name for entry in entries if entry.dist))
    if not entries:
        raise InputError(
            f"no package on this machine offers '{name}' in {group}. "
            "Install its package wherever benchwatch runs, including Airflow's workers and triggerer."
        )
    if len(entries) > 1:
        raise InputError(f"the packages {packages} each offer '{name}' in {group}. Uninstall all but one of them.")
    try:
        return _checked(entries[0].load(), base)
    except Exception as error:
        raise InputError(
            f"the package {packages} offers '{name}' in {group}, but {entries[0].value} cannot be used "
            f"({describe_error(error)}). Repair or upgrade that package."
        ) from None


def _checked(found: Any, base: type[Base]) -> type[Base]:
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise InputError(f"it is not a subclass of {base.__module__}.{base.__name__}")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"it does not implement {', '.join(missing)}")
    model = getattr(found, "settings_model", None)
    if not (inspect.isclass(model) and issubclass(model, Section)):
        raise InputError(f"its `settings_model` is not a subclass of {Section.__module__}.Section")
    model.model_rebuild()
    return found


class ExtensibleSection(Section):
    """A section that also takes a key for each entry point of a group.

    An extension's settings are kept as plain JSON, so a stored run still opens where its package is not installed.
    """

    model_config = ConfigDict(extra="allow")
    entry_point_group: ClassVar[str]

    @property
    def extensions(self) -> dict[str, Any]:
        """Return the settings of each extension that the section names."""
        return self.model_extra or {}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        # Without a context this is a stored description, which was validated when its run was planned.
        others = [key for key in data if key not in cls.model_fields] if info.context else []
        checked = {key: cls._validated_settings(key, data[key], info.context) for key in others}
        return {key: value for key, value in (data | checked).items() if value is not None}

    @classmethod
    def _validated_settings(cls, key: Any, written: Any, context: Any) -> Any:
        group = cls.entry_point_group
        if key not in (names := installed(group).names):
            hint = suggest(str(key), {*cls.model_fields, *names})
            raise UnknownKeyError(key, f"unknown key '{key}'. {hint} No installed package offers it in {group}.")
        if written is None:
            return None
        try:
            model = load_extension(group, key, Extension).settings_model
        except InputError as error:
            raise ValueError(str(error)) from None
        # It is validated under its key, so that an error names the whole path.
        adapter: TypeAdapter[dict[str, Section]] = TypeAdapter(dict[str, model])  # type: ignore[valid-type]
        settings = adapter.validate_python({key: written}, context=context)
        stored = adapter.dump_python(settings, mode="json", round_trip=True)
        if adapter.validate_python(stored) != settings:
            raise ValueError(
                f"the settings of '{key}' would change when they are stored as JSON, as a SecretStr does. "
                f"Its package must give {model.__name__} plain types."
            )
        return stored[key]

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler, /) -> dict[str, Any]:
        made = handler(schema)
        for key in sorted(installed(cls.entry_point_group).names - cls.model_fields.keys()):
            extension = load_extension(cls.entry_point_group, key, Extension)
            own = handler(core_schema.nullable_schema(extension.settings_model.__pydantic_core_schema__))
            description = " ".join((extension.__doc__ or "").partition("\n\n")[0].split())
            handler.resolve_ref_schema(made)["properties"][key] = {**own, "description": description}
        return made
