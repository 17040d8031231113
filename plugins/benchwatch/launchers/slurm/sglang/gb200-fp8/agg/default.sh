#!/bin/bash
exec bash "$SCRIPTS_DIR/serve.sh" agg --quantization fp8 --moe-runner-backend flashinfer_trtllm
