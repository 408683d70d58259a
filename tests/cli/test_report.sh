# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

run 0 bench --time 0 "$here/small.txt" --only 2,8-9
has out '^ +2 conv ic=16 oc=24 in=14x13 k=3 p=1 act=relu .*%'
has out '^geometric mean of 3: [0-9.]+ GFLOP/s; worst '
run 0 bench --csv --time 0 "$here/small.txt" --only maxpool
rows "$(grep -c maxpool "$here/small.txt")"
refuses 'selects no problem' bench "$here/small.txt" --only 99

# A rate times its time is the work: 2 * 20 * 30 * 40 operations, then 2 * 4 * 6000 bytes.
# Each total is the sum of the times by their counts.
run 0 bench --csv --time 0 'matmul m=20 k=30 n=40 count=1000' 'reorder dims=10x20x30 count=2000'
total=$(sed -n 's/^total by count: \([0-9.]*\) ms$/\1/p' err)
awk -F, -v total="$total" '
    function near(a, b) { return a > 0.98 * b && a < 1.02 * b }
    NR > 1 { right += near($6 * ($7 + $8), 48); sum += $4 * $6 / 1000 }
    END { exit !(right == 2 && near(sum, total)) }' out || die "the figures disagree"

[ -z "$WINDOWS" ] || exit 0 # where no file's name may hold a quote
echo 'reorder dims=1x2x3' >'=1+"a",b'
run 0 bench --csv --time 0 '=1+"a",b'
has out "^\"'=1\\+\"\"a\"\",b\",1,\"reorder dims=1x2x3\",1,"
