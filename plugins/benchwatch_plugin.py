"""Registers benchwatch when `plugins/` was copied into Airflow; an installed package has an entry point."""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="benchwatch"):
    from benchwatch.plugin import BenchwatchPlugin  # noqa: F401
