"""`benchwatch init` and `benchwatch schema`."""

import shutil
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument

from benchwatch.cli.options import AsJson, print_json
from benchwatch.model.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[1]
_FOLDERS = ("dags", "include")


class Described(StrEnum):
    RECIPE = "recipe"
    SITE = "site"


def init(folder: Annotated[Path, Argument(metavar="DIR")], as_json: AsJson = False) -> None:
    """Create a working project in DIR, with dags/ and include/. Existing files are never overwritten."""
    from benchwatch.model.files import files_under

    # A wheel has the two folders under starter/. In a checkout they are beside plugins/.
    source = next((each for each in (_PACKAGE / "starter", _PACKAGE.parents[1]) if (each / "include").is_dir()), None)
    if source is None:
        raise InputError("This copy of benchwatch has no dags/ and include/ beside it. Install it from a wheel or git.")
    originals = (file for name in _FOLDERS for file in files_under(source / name) if "__pycache__" not in file.parts)
    copies = {folder / file.relative_to(source): file for file in originals}
    try:
        if changed := [
            str(copy) for copy in copies if copy.exists() and copy.read_bytes() != copies[copy].read_bytes()
        ]:
            raise InputError(f"Nothing was written, since these exist and differ: {', '.join(changed)}")
        for copy, file in (each for each in copies.items() if not each[0].exists()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}") from None
    if as_json:
        print_json(list(map(str, copies)))
    else:
        print(f"Wrote dags/ and include/ in {folder}. From there, try: benchwatch run tinylm")


def schema(
    of: Annotated[
        Described | None, Argument(help="Which schema to print. By default both are printed, keyed by name.")
    ] = None,
    as_json: AsJson = True,
) -> None:
    """Print the JSON Schema of a recipe or of the site file, for editors."""
    from benchwatch.recipes.schema import file_schema

    print_json(file_schema(of) if of else {each: file_schema(each) for each in Described})
