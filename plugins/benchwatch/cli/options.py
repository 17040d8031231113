"""What several commands share: options, exit statuses and output."""

import json
import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from benchwatch.model.errors import InputError


class Exit(IntEnum):
    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    REGRESSION = 3


SiteFile = Annotated[
    Path | None, Option("--site", help="The site file; else $BENCHWATCH_SITE, else include/site.yaml.")
]
AsJson = Annotated[bool, Option("--json", help="Put JSON alone on standard output.")]
RecipeName = Annotated[str, Argument(metavar="RECIPE", help="A recipe's path, its name, or a glob of names.")]
Images = Annotated[
    list[str] | None, Option("--image", help="Instead of the recipe's image. Repeat it for one run an image.")
]
Date = Annotated[str | None, Option("--date", metavar="YYYY-MM-DD", help="What {{ ds }} is; else today in UTC.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a recipe key, a variable or a chart value. Repeatable."),
]
Track = Annotated[str | None, Option("--track", help="One of the recipe's tracks; else its first.")]
Comment = Annotated[str | None, Option("--comment", help="Stored with the rows.")]
Timeout = Annotated[str | None, Option("--timeout", metavar="DURATION", help="Like 90s, 45m or 2h.")]
Artifacts = Annotated[
    str | None, Option("--artifacts", metavar="PLACE", help="A folder or gs:// URL, instead of the site's.")
]


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def write_file(file: Path, text: str, option: str, mode: str = "w") -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open(mode, encoding="utf-8") as opened:
            opened.write(text)
    except OSError as error:
        raise InputError(f"{option}: {file} cannot be written: {error.strerror}") from None


def tell(message: str) -> None:
    print(message, file=sys.stderr)
