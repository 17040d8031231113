#!/bin/bash
exec bash "$SCRIPTS_DIR/serve.sh" "$1" --quantization fp8 --moe-runner-backend flashinfer_trtllm
