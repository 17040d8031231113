#!/bin/sh
# Stands in for a trainer. It prints MaxText's step lines, with a step time that the recipe and the image's date decide.
# An image whose tag ends in ~SECONDS has that step time instead. The trainer waits while a file `hold` exists.
while [ -e hold ]; do sleep 0.1; done
day=${IMAGE##*-}
case $RECIPE:$IMAGE in
  *~*) seconds=${IMAGE##*~} ;;
  distill:*-03-07) echo "RuntimeError: CUDA error: uncorrectable ECC error"; exit 1 ;;
  *-03-0[1-6] | distill:*-03-08) seconds=2.00$((1$day * 7 % 5)) ;;
  *) seconds=2.20$((1$day * 7 % 5)) ;;
esac
for step in 0 1 2 3 4 5 6 7 8 9 10 11; do
  echo "completed step: $step, seconds: $seconds, TFLOP/s/device: 400.0, loss: 9.5"
done
