"""A small disk benchmark, for the demo of a job recipe. It writes a temporary file and syncs each block."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

BLOCKS, BLOCK_MB = 16, 4


def main(folder: Path) -> None:
    block, syncs_ms, began = os.urandom(BLOCK_MB * 10**6), [], time.perf_counter()
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(BLOCKS):
            file.write(block)
            file.flush()
            written = time.perf_counter()
            os.fsync(file.fileno())
            syncs_ms.append(1000 * (time.perf_counter() - written))
        seconds = time.perf_counter() - began
    print(f"wrote {BLOCKS * BLOCK_MB} MB at {BLOCKS * BLOCK_MB / seconds:.1f} MB/s")
    (folder / "summary.json").write_text(json.dumps({"fsync": {"ms": syncs_ms}}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
