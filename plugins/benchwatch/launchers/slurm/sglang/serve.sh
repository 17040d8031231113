#!/bin/bash
# One node of an SGLang worker on GB200: serve.sh agg|prefill|decode [SGLang's flags].
# A starting point for DeepSeek-R1, with tensor parallelism across the worker. It has not run on GPUs.
set -euo pipefail
role=$1
shift

if [[ $RUN_IN_CI == True ]]; then
  python3 -m pip install "$CONFIG_DIR"/ai_dynamo*.whl
fi

# The nodes of an NVL72 rack reach each other over NVLink.
export NCCL_MNNVL_ENABLE=1 NCCL_CUMEM_ENABLE=1 MC_FORCE_MNNVL=1 SGLANG_MOONCAKE_CUSTOM_MEM_POOL=True
export PYTHONUNBUFFERED=1

flags=(
  --model-path "$MODEL_DIR" --served-model-name "$SERVED_MODEL_NAME" --trust-remote-code --host 0.0.0.0
  --dist-init-addr "$HOST_IP_MACHINE:$PORT" --nnodes "$TOTAL_NODES" --node-rank "$RANK" --tp-size "$TOTAL_GPUS"
  --attention-backend trtllm_mla --kv-cache-dtype fp8_e4m3
  --disable-radix-cache # A prompt that is cached would not be measured.
  --watchdog-timeout 3600 # The first requests compile kernels.
)
if [[ $role != agg ]]; then
  flags+=(--disaggregation-mode "$role" --disaggregation-bootstrap-port 30001)
fi
if [[ $USE_INIT_LOCATIONS == True ]]; then
  locations=("$CONFIG_DIR/$role"_*.json)
  if [[ ${#locations[@]} != 1 || ! -f ${locations[0]} ]]; then
    echo "Initial expert locations take exactly one file $CONFIG_DIR/${role}_*.json" >&2
    exit 2
  fi
  flags+=(--ep-size "$TOTAL_GPUS" --init-expert-location "${locations[0]}")
fi
if [[ ${DUMP_CONFIG_PATH:-} ]]; then
  flags+=(--dump-config-to "$DUMP_CONFIG_PATH")
fi
exec python3 -m dynamo.sglang "${flags[@]}" "$@"
