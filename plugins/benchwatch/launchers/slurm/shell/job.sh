# shellcheck shell=bash
# The part of every job. Its records in state/ show benchwatch how it went, even once Slurm has forgotten it.

note() {
  echo "$(date +%s.%N) ${*:2}" >"$log_dir/state/$1"
}

# finish STATUS LOG REASON. Slurm then ends whatever still runs.
finish() {
  trap - EXIT
  note ended "$@"
  echo "${*:3}" >&2
  exit "$1"
}

# A retry starts after any bad end of the job before it, but whoever cancelled that one meant them all.
stop_if_cancelled() {
  local members state
  mapfile -t members <"$log_dir/state/chain"
  for member in "${members[@]}"; do
    [[ $member != "$SLURM_JOB_ID" ]] || return 0
    state=$(squeue -h --states=all -o %T -j "$member" || sacct -X -n -P -o State -j "$member") 2>/dev/null || true
    if [[ $state == CANCELLED* ]]; then
      echo "Job $member was cancelled, so its retries are too." >&2
      printf '%s\n' "${members[@]}" | sort -rn | xargs -n 1 scancel --quiet
      exit 1
    fi
  done
}

begin() {
  mkdir -p "$log_dir/state"
  rm -f "$log_dir"/state/{ready,ended,exits,failed_ranks,frames}
  stop_if_cancelled
  mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
  note started "${nodes[@]}"
  trap 'finish 1 log.err "the job script failed"' EXIT
  trap 'finish 143 log.err "it was stopped by a signal"' TERM
  echo "Job $SLURM_JOB_ID runs on ${nodes[*]}, with its logs in $log_dir"
  cd "$log_dir" || exit
}

need_folder() {
  [[ -d $1 ]] || finish 1 log.err "${nodes[0]} has no folder $1"
}

# start WHAT LOG SRUN_ARGUMENTS...
start() {
  {
    local status=0
    srun --overlap --export=ALL "${@:3}" </dev/null || status=$?
    echo "$status $2 $1" >>"$log_dir/state/exits"
  } &
}

# on_node INDEX NAME SRUN_ARGUMENTS...
on_node() {
  local log=${nodes[$1]}_$2
  start "$2 on ${nodes[$1]}" "$log.err" --nodes=1 --ntasks=1 --nodelist="${nodes[$1]}" \
    --output="$log_dir/$log.out" --error="$log_dir/$log.err" "${@:3}"
}

# A function of this script, as a command that can run on another node and in a container.
as_command() {
  echo "set -euo pipefail; $(declare -f "$@"); $1 \"\$@\""
}

# supervise WHAT SECONDS. The job succeeds only if WHAT is the first to end, with status 0. A server must never end.
supervise() {
  local status log what
  until [[ -s $log_dir/state/exits ]]; do
    (($2 == 0 || SECONDS < $2)) || finish 124 log.err "it did not finish within its timeout"
    sleep 0.3
  done
  read -r status log what <"$log_dir/state/exits"
  [[ $what != "$1" || $status != 0 ]] || finish 0 "$log" "$what has finished"
  [[ $what != "$1" || ! -s $log_dir/state/why ]] || finish 1 "$log" "$(head -n 1 "$log_dir/state/why")"
  finish 1 "$log" "$what exited with status $status"
}
