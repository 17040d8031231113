"""The readers that measure each kind of recipe. `model/kinds.py` lists the kinds, and names each one's reader."""

from pkgutil import resolve_name

from benchwatch.kinds.reader import Reader
from benchwatch.model.run import Run


def reader_for(run: Run) -> Reader:
    reader: type[Reader] = resolve_name(run.kind.reader)
    return reader(run)
