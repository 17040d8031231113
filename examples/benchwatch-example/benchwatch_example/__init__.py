"""An example of a package that extends benchwatch. Its entry points are listed in pyproject.toml."""
