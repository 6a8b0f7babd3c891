#!/bin/bash
# launch/demo.sh [DATA]: finds the relations in a sentence, then indexes labelled sentences and searches them.
set -euo pipefail

data=${1:-$(dirname "$0")/../examples/train.jsonl}
text=${TEXT:-Mira Olsen, who was born in Bergen, founded Tidewater Labs, a subsidiary of Orion Group.}

step() {
    printf '\n$ relspace %s\n' "$*"
    relspace "$@"
}

mkdir -p runs
out=$(mktemp -d runs/demo-XXXX)
printf '%s\n' "$text" | tee "$out/text.txt"
step extract --text "$out/text.txt" --out "$out/triples.csv" \
    --relations "born in" "founded by" "headquartered in" "married to" "subsidiary of" "works for"
cut -d, -f1-4 "$out/triples.csv"
step inspect "$data"
step index --data "$data" --out "$out/index"
step search --index "$out/index" -k 5 "${QUERY:-<e1>Bill Gates</e1> founded <e2>Microsoft</e2>.}"
printf '\nFor the search page: %s serve --index %s\n' "$(command -v relspace)" "$out/index"
