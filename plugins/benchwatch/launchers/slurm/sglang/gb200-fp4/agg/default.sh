#!/bin/bash
exec bash "$SCRIPTS_DIR/serve.sh" agg --quantization modelopt_fp4 --moe-runner-backend flashinfer_trtllm
