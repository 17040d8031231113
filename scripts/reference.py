"""`make reference`: writes the reference of keys and the shipped JSON Schemas, from the models."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchwatch.recipes.schema import MODELS, Schema, file_schema, model_schema

PROJECT = Path(__file__).resolve().parent.parent
GUIDES = {
    "recipe": "[Recipes](recipes.md), [your own metrics](own-metrics.md), [serving](serving.md), "
    "[autoscaling](autoscaling.md), [Slurm](slurm.md), [campaigns](campaigns.md) and [verdicts](verdicts.md) explain",
    "site": "[The site file](site.md) and [Slurm](slurm.md#the-cluster) explain",
}
KINDS = {"string": "text", "boolean": "true or false", "object": "mapping", "null": ""}


def type_of(schema: Schema) -> str:
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(filter(None, map(type_of, options))))
    if choices := schema.get("enum") or [schema["const"]] if {"enum", "const"} & schema.keys() else None:
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema.get("type") == "array":
        return f"list of {type_of(schema['items'])}"
    kind = schema.get("format") or ("object" if "$ref" in schema else schema.get("type", "any"))
    return KINDS.get(kind, kind)


def default_of(schema: Schema) -> str:
    default = schema.get("default")
    if default in (None, "", [], {}) or isinstance(default, dict):
        return ""
    return f"`{' '.join(default) if isinstance(default, list) else json.dumps(default).strip(chr(34))}`"


def sections_in(schema: Schema, path: str) -> Iterator[tuple[str, str]]:
    """Yield the path of each section in the schema, and its name among the definitions."""
    if "$ref" in schema:
        yield path, schema["$ref"].rpartition("/")[2]
    for option in schema.get("anyOf") or schema.get("oneOf") or []:
        yield from sections_in(option, path)
    for key, mark in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(schema.get(key), dict):
            yield from sections_in(schema[key], path + mark)


def tables(section: Schema, path: str, definitions: Schema, shown: set[str]) -> Iterator[str]:
    """A key that several kinds of cluster have is listed under the first."""
    kind = section["properties"].get("kind", {}).get("const")
    keys = {key: own for key, own in section["properties"].items() if f"{path}.{key} {own}" not in shown}
    shown |= {f"{path}.{key} {own}" for key, own in keys.items()}
    if not keys:
        return
    yield f"\n## {f'`{path}`' if path else 'The top level'}{f', of the kind `{kind}`' if kind else ''}\n"
    yield "| Key | Type | Default | Meaning |\n|---|---|---|---|"
    for key, own in keys.items():
        default = "required" if key in section.get("required", []) else default_of(own)
        yield f"| `{key}` | {type_of(own)} | {default} | {own['description']} |"
    for key, own in keys.items():
        for below, name in sections_in(own, f"{path}.{key}".lstrip(".")):
            yield from tables(definitions[name], below, definitions, shown)


def page(name: str) -> str:
    schema = model_schema(name)
    lead = (
        f"# {name.title()} keys\n\n`make reference` writes this page from the models.\n"
        f"{GUIDES[name]} how the keys work together.\n\n"
        "A duration is seconds, or like `90s`, `45m`, `2h`. A share is like `0.03` or `3%`. "
        "One value can stand for a list."
    )
    return "\n".join([lead, *tables(schema, "", schema["$defs"], set()), ""])


def generated() -> dict[Path, str]:
    pages = {PROJECT / f"docs/{name}-keys.md": page(name) for name in MODELS}
    return pages | {PROJECT / f"include/schemas/{name}.json": json.dumps(file_schema(name)) + "\n" for name in MODELS}


if __name__ == "__main__":
    for file, content in generated().items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(content, encoding="utf-8")
