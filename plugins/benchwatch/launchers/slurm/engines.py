"""Finds an engine script: `<scripts>/<gpu type>/{agg,disagg}/<variant>.sh`."""

import re
from pathlib import Path
from typing import NamedTuple

from benchwatch.model.errors import InputError
from benchwatch.model.files import files_under
from benchwatch.model.slurm import Topology

SHIPPED = Path(__file__).with_name("sglang")


class Engine(NamedTuple):
    folder: Path
    script: str
    """The script's path within the folder."""

    @property
    def contents(self) -> list[bytes]:
        """Return the contents of the script, and of the files at the top of the folder that it mentions."""
        own = (self.folder / self.script).read_bytes()
        named = [file for file in files_under(self.folder, links=True) if file.parent == self.folder]
        return [own, *(file.read_bytes() for file in named if file.name.encode() in own)]


def engine_of(topology: Topology) -> Engine:
    folder, mode = Path(topology.scripts_dir or SHIPPED), "agg" if topology.agg_nodes else "disagg"
    where = f"{folder} has" if topology.scripts_dir else "benchwatch ships"
    types = sorted({script.parts[-3] for script in folder.glob(f"*/{mode}/*.sh")})
    if not types:
        raise InputError(f"{where} no engine script like <gpu type>/{mode}/<variant>.sh")
    gpu_type = (topology.gpu_type or types[0]).strip()
    if mode == "agg":
        gpu_type = re.sub(r"-(prefill|decode)$", "", gpu_type, flags=re.IGNORECASE)
    if gpu_type not in types:
        gpu_type = next((each for each in types if each.lower() == gpu_type.lower()), gpu_type)
    if gpu_type not in types:
        raise InputError(f"unknown GPU type '{gpu_type}'. For {mode}, {where}: {', '.join(types)}")
    variants = sorted(script.stem for script in (folder / gpu_type / mode).glob("*.sh"))
    if (variant := topology.script_variant.removesuffix(".sh")) not in variants:
        raise InputError(f"unknown script variant '{variant}'. For {gpu_type}/{mode}, {where}: {', '.join(variants)}")
    return Engine(folder, f"{gpu_type}/{mode}/{variant}.sh")
