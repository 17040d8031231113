"""One module a format. A text format is a `LineReader` with a `format`, which is found here without being listed."""

import importlib
import pkgutil
from functools import cache

from benchwatch.metrics.formats.lines import LineReader


@cache
def line_readers() -> list[type[LineReader]]:
    modules = [importlib.import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    readers = [each for each in classes if issubclass(each, LineReader) and hasattr(each, "format")]
    return sorted(readers, key=lambda reader: reader.format.rank)
