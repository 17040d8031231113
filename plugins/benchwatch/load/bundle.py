"""The files that `runner.py` is started with, wherever it runs."""

import io
import json
import tarfile
from pathlib import Path
from typing import Any

from benchwatch.load import prompts, records, runner
from benchwatch.load.orders import files_of
from benchwatch.model.files import files_under
from benchwatch.model.serving import Load

SCRIPT, ORDERS = "runner.py", "orders.json"
_TOKENIZER_FILES = ("token", "vocab", "merges", "special", "added", "chat_template", "config.json")


def bundle(orders: dict[str, Any], load: Load) -> dict[str, bytes]:
    files = {
        SCRIPT: Path(runner.__file__).read_bytes(),
        "prompts.py": Path(prompts.__file__).read_bytes(),
        "records.py": Path(records.__file__).read_bytes(),
        ORDERS: json.dumps(orders).encode(),
    }
    if "points" in orders and files_of(load):
        files["files.tar.gz"] = _packed_files(load)
    return files


def _packed_files(load: Load) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", dereference=True) as archive:
        for name, path in files_of(load).items():
            if path.is_file():
                archive.add(path, name)
            for file in files_under(path, links=True):  # A model's folder also holds its weights.
                if file.name.startswith(_TOKENIZER_FILES) or file.suffix in (".py", ".model", ".tiktoken"):
                    archive.add(file, f"{name}/{file.relative_to(path)}")
    return packed.getvalue()
