"""Stands in for SGLang's and vLLM's load generators. It sends nothing, and loses a request at concurrency 3."""

import json
import sys
from pathlib import Path

flags = dict(word[2:].partition("=")[::2] for word in sys.argv if word.startswith("--"))
sent, concurrency = int(flags["num-prompts"]), int(flags["max-concurrency"])
completed = sent - (concurrency == 3)
result = {"completed": completed, "duration": 2, "output_throughput": 100 * concurrency, "arguments": sys.argv}
result |= {"median_ttft_ms": 200, "median_tpot_ms": 20}
if "output-file" in flags:
    Path(flags["output-file"]).write_text(json.dumps(result | {"total_output_tokens_retokenized": 1}) + "\n")
elif "save-result" in flags:
    Path(flags["result-dir"], flags["result-filename"]).write_text(json.dumps(result | {"num_prompts": sent}))
