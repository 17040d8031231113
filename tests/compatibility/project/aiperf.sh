#!/bin/sh
# Stands in for aiperf. It sends nothing, and writes a summary whose figures follow from the concurrency.
for word; do
  case $word in
    --concurrency=*) concurrency=${word#*=} ;;
    --artifact-dir=*) folder=${word#*=} ;;
  esac
done
cat > "$folder/profile_export_aiperf.json" <<END
{
  "aiperf_version": "0.0",
  "request_count": {"avg": 8},
  "output_token_throughput": {"avg": ${concurrency}00},
  "time_to_first_token": {"unit": "ms", "avg": 200, "p50": 200, "p99": 250},
  "inter_token_latency": {"unit": "ms", "avg": ${concurrency}0, "p50": ${concurrency}0, "p99": ${concurrency}5}
}
END
