#!/bin/sh
# Stands in for a trainer: it prints MaxText's step lines with known times. It needs only busybox.
# BEFORE and AFTER are commands. A step takes STEP_S seconds, or what follows "~" in IMAGE, or 0.5.
case ${IMAGE:-} in *~*) STEP_S=${IMAGE##*~} ;; esac
eval "${BEFORE:-}"
step=0
while [ $step -lt "${STEPS:-20}" ]; do
  [ $step -eq 0 ] && seconds=40.0 || seconds=${STEP_S:-0.5}
  echo "completed step: $step, seconds: $seconds, TFLOP/s/device: ${TFLOPS:-494.5}, loss: ${LOSS:-9.5}"
  step=$((step + 1))
done
eval "${AFTER:-}"
