#!/bin/bash
# launch/demo.sh [DATA]: pre-trains a small encoder, fine-tunes it, and searches with it.
set -euo pipefail

examples="$(dirname "$0")/../examples"
model=${MODEL:-google/bert_uncased_L-2_H-128_A-2}
data=${1:-$examples/train.jsonl}

step() {
    printf '\n$ relspace %s\n' "$*"
    relspace "$@"
}

step inspect "$data"
mkdir -p runs
out=$(mktemp -d runs/demo-XXXX)
step pretrain --data "$data" --model "$model" --out "$out/run" --steps "${STEPS:-150}" --batch-size 64 --lr 5e-4
step finetune --model "$out/run/model" --train "$data" --out "$out/classifier" --epochs 3
step index --model "$out/run/model" --data "$data" --out "$out/index"
if [ -z "${1:-}" ]; then
    step evaluate --model "$out/classifier" --data "$examples/dev.jsonl"
fi
step search --index "$out/index" -k 5 "${QUERY:-<e1>Bill Gates</e1> founded <e2>Microsoft</e2>.}"
printf '\nFor the search page: %s serve --index %s\n' "$(command -v relspace)" "$out/index"
