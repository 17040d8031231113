#!/bin/bash
exec bash "$SCRIPTS_DIR/serve.sh" "$1" --quantization modelopt_fp4 --moe-runner-backend flashinfer_trtllm
