#!/bin/sh
# Installs the tutorials' packages into a temporary folder, runs the tutorials, and checks what they promise.
# It needs `python` and `orbital-bench` on PATH.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$(dirname "$0")" "$work/examples"
cd "$work"
python -m pip install --quiet --no-deps --no-build-isolation --target packages ./examples/attack ./examples/model
export PYTHONPATH="$work/packages${PYTHONPATH:+:$PYTHONPATH}"

orbital-bench plugins check momentum bandpower

orbital-bench run examples/attack/suite.yaml --out runs/attack \
    --set 'attacks=[pgd, apgd-ce, apgd-dlr, fab, momentum]'
orbital-bench leaderboard add runs/attack --dir my-leaderboard
orbital-bench leaderboard build --dir my-leaderboard

orbital-bench run examples/model/suite.yaml --out runs/model

python - <<'PYTHON'
import json
from pathlib import Path


def variants(run):
    return {one["name"]: one for one in json.loads(Path("runs", run, "summary.json").read_text())["variants"]}


full = variants("attack")["Full"]
assert 0 < full["union"] <= full["attacks"]["momentum"] < full["clean"], full
assert "momentum" in Path("my-leaderboard/site/attack-tutorial/shallow-full.html").read_text(encoding="utf-8")

full, pruned = (variants("model")[name] for name in ("Full", "S50-TRADES"))
assert pruned["parameters"] < 0.6 * full["parameters"], pruned
assert pruned["sound"] and 0 < pruned["union"] < pruned["clean"], pruned
PYTHON
