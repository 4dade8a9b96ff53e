#!/usr/bin/env bash
# Installs longcast from a wheel and from git, each outside the checkout, and forecasts with both.
#   benchmarks/install.sh DATA
set -euo pipefail
data=$(realpath "$1") checkout=$(realpath "$(dirname "$0")/..") work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m venv env
env/bin/pip install --quiet torch==2.13.0
env/bin/pip wheel --quiet --no-deps "$checkout"
for source in ./longcast-*.whl "git+file://$checkout"; do
    env/bin/pip install --quiet "$source"
    env/bin/longcast forecast "$data/ETTh1.parquet" --horizon 24 --target OT --steps 20 --out next.csv --report next.html
    env/bin/longcast example bikes --out bikes.csv
    echo "$source: $(($(wc -l < next.csv) - 1)) rows"
    env/bin/pip uninstall --quiet --yes longcast
done
