# Runs the named phases of .ci/run and times them. A phase that fails ends the script, which has `set -em`.
# shellcheck shell=bash disable=SC2154 # The script sets $scratch.

declare -A running=()

# run_phase NAME COMMAND...: runs the command in a subshell, so that the variables that it sets stay its own.
run_phase() {
  local name=$1 began=$SECONDS
  shift
  echo "== $name"
  ("$@")
  echo "== $name took $((SECONDS - began)) s, from second $began to second $SECONDS" | tee -a "$scratch/times"
}

# start_phase NAME COMMAND...: runs the phase in the background, and keeps its output for finish_phase.
start_phase() {
  run_phase "$@" </dev/null >"$scratch/$1.log" 2>&1 &
  running[$1]=$!
}

# finish_phase NAME: waits for a background phase, prints its output and returns its exit status.
finish_phase() {
  local status=0
  wait "${running[$1]}" || status=$?
  unset "running[$1]"
  cat "$scratch/$1.log"
  ((status == 0)) || echo "== $1 failed with exit status $status"
  return $status
}

# Stops the background phases that a failure has left, and prints the times of those that succeeded.
stop_phases() {
  local name
  for name in "${!running[@]}"; do
    kill -- "-${running[$name]}" 2>/dev/null || true
    finish_phase "$name" || true
  done
  echo "== All phases together took $SECONDS s:"
  cat "$scratch/times" 2>/dev/null || true
}
