"""Asks the installed benchwatch for the fingerprints of the recipes in fingerprints/, and of its own examples."""

import json
import shutil
import tempfile
from pathlib import Path

from tests.compatibility.driver import cli

RECIPES = Path(__file__).with_name("fingerprints")
# Whoever runs these from a checkout would lose their series to an edit of the shipped chart, values or manifest.
SHIPPED = ("a4-llama3.1-8b-16gpus-fp8-maxtext", "a3mega-llama3.1-8b-16gpus-bf16-nemo", "vllm", "sglang-slurm")


def fingerprints_of(recipe, scratch):
    """Return the fingerprint of each recipe that the name or glob selects. A serving recipe has one for each point."""
    if recipe in SHIPPED:
        cli("init", scratch)
        site = scratch / "include/site.yaml"
    else:
        site = shutil.copytree(RECIPES, scratch, dirs_exist_ok=True) / "site.yaml"
    plans = json.loads(cli("plan", recipe, "--site", site, "--date", "2026-03-01", "--json"))
    return {plan["recipe"]: plan["fingerprint"] for plan in plans}


def pin(target):
    found = {}
    for recipe in ("*", *SHIPPED):
        with tempfile.TemporaryDirectory() as scratch:
            found |= fingerprints_of(recipe, Path(scratch))
    (target / "fingerprints.json").write_text(json.dumps(found, indent=1) + "\n")
