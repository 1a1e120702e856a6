#!/usr/bin/env bash
# Runs the command as a user does, from the project's root.
set -u
copyplan=$1
tour=examples/scenarios/tour.json
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failures=0

# expect STATUS TEXT ARGUMENTS...: TEXT is in the output or, with status 2, in the errors alone.
expect() {
  local status=$1 text=$2
  shift 2
  "$copyplan" "$@" >"$work/out" 2>"$work/err"
  local got=$?
  if ((got != status)) || ! grep -qF -- "$text" "$work/out" "$work/err" ||
    { ((status == 2)) && [[ -s $work/out ]]; }; then
    echo "FAILED with status $got: copyplan $*"
    cat "$work/out" "$work/err"
    ((++failures))
  fi
}

expect 0 "copyplan 0." --version
expect 0 "Examples:" --help
expect 2 "subcommand"
expect 0 "bridges" plan $tour
expect 0 '"optimal": true' plan - --format JSON <$tour
expect 0 "the caps cost" plan $tour --max-copies 1 --overflow rounds --goal time --no-overfetch
expect 1 '"code": "cap_exceeded"' plan $tour --format json --max-copies 1
expect 2 "must be at least 1" plan $tour --max-copies 0
expect 2 "--format" plan $tour --format pdf
expect 2 "missing.json: cannot read it" plan missing.json
expect 2 "cannot read it" plan examples
expect 2 "standard input: not valid JSON" plan - </dev/null
truncate -s 1025M "$work/huge.json"
expect 2 "larger than 1 GiB" plan "$work/huge.json"

expect 0 "every valid element is right on the mock" run $tour
head -c 16000000 /dev/urandom >"$work/data"
expect 0 "GB/s" run $tour --data "$work/data"
expect 2 "but the array has 16000000" run $tour --data $tour
expect 2 "longer than the array" run $tour --data "$work/huge.json"
sed 's/\[4000000\]/[4e15]/' $tour >"$work/vast.json"
expect 1 "of the host's memory" run "$work/vast.json"
expect 0 "total:" plan "$work/vast.json" --uninitialized skip

"$copyplan" generate --seed 5 --kind route --no-options >"$work/made.json"
"$copyplan" plan "$work/made.json" --format json >"$work/made.out"
expect 0 "+0.0%" verify "$work/made.json" "$work/made.out"
"$copyplan" plan $tour --format json >"$work/tour.out"
expect 1 'breaks the rule "caps"' verify $tour "$work/tour.out" --max-copies 1
expect 2 "copies" verify $tour $tour
expect 2 "--seed" generate --seed -1
expect 1 "among the sources" plan $tour --sources '[]'
expect 2 "no replica is named" plan $tour --sources '["nobody"]'

"$copyplan" generate reshard --shape 64x96 --from 4x1 --to 1x2 --copies 2 --node-gpus 4 >"$work/mesh.json"
"$copyplan" plan "$work/mesh.json" --format json >"$work/mesh.out"
expect 0 "reads together finish in" verify "$work/mesh.json" "$work/mesh.out"
expect 0 "is busiest" plan "$work/mesh.json"
expect 2 "has 1 axes" generate reshard --from 4

# A pinwheel fits these caps, where the equal tiles that our planner cuts do not.
cat >"$work/tight.json" <<'END'
{"array": {"shape": [3, 3], "element_bytes": 1}, "options": {"max_copy_bytes": 2, "max_copies": 5},
 "replicas": [{"name": "a", "memory": "host", "valid": [[[0, 3], [0, 3]]]}, {"name": "b", "memory": "gpu0"}],
 "steps": [{"op": "read", "replica": "b"}]}
END
copies=$(printf '{"from": "a", "to": "b", "range": %s},' '[[0,1],[0,2]]' '[[0,2],[2,3]]' '[[2,3],[1,3]]' \
  '[[1,3],[0,1]]' '[[1,2],[1,2]]')
echo "{\"steps\": [{\"copies\": [${copies%,}]}]}" >"$work/tight.out"
expect 0 "safe; copyplan refuses 1 of the 1 steps" verify "$work/tight.json" "$work/tight.out"

permuted=examples/scenarios/permuted_5d.json
expect 0 "every valid element is right" run $permuted
expect 0 "(plane " plan $permuted --format svg
expect 0 '"strides"' generate --seed 3 --kind tensor

# Release 0.1.0 wrote these scenarios and their schedules.
for scenario in tests/released/*.json; do
  expect 0 "safe" verify "$scenario" "${scenario%.json}.out"
  expect 0 "every valid element is right" run "$scenario"
done

for arguments in "plan $tour" "run $tour" generate --help; do
  # shellcheck disable=SC2086
  if "$copyplan" $arguments >/dev/full 2>/dev/null; then
    echo "FAILED: a full disk went unnoticed by: copyplan $arguments"
    ((++failures))
  fi
done
((failures == 0))
