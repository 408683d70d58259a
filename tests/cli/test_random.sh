# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

problems() { cut -d, -f2,3 out | tail -n +2; }

run 0 bench --csv --time 0 --random 12 --seed 5 --only 'layernorm' type=bf16
rows 12
[ "$(grep -c '"layernorm .*type=bf16' out)" = 12 ] || die "a problem ignores --only or the type"

run 0 bench --csv --time 0 --random 8 --seed 5
problems >first
run 0 bench --csv --time 0 --random 100 --seed 5 --only 3-4
[ "$(problems)" = "$(sed -n 3,4p first)" ] || die "the same seed gave other problems"
run 0 bench --csv --time 0 --random 100 --seed 6 --only 3-4
[ "$(problems)" != "$(sed -n 3,4p first)" ] || die "another seed gave the same problems"

run 0 bench --csv --time 0 --random 6 --seed 5 --only matmul type=f32 --peer self
rows 6
tail -n +2 out | awk -F, '$NF < last { exit 1 } { last = $NF }' || die "the worst is not first"
has err '^at 0.9x or better: [0-6], or [0-9.]+%$'

refuses '--random 0: expected a whole number' bench --random 0
refuses '--seed x: expected a whole number' bench --random 1 --seed x
refuses 'finds no problem' bench --random 1 --only nothing
