# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

every_problem type=bf16
every_problem type=f16 layout=nchw weights=plain
every_typed_problem
every_typed_problem layout=nchw weights=plain

# What has no int8 is skipped, and fails nothing.
run 0 bench --time 0 "$here/small.txt" type=int8
has out ' conv ic=16 .* type=int8 '
has out ' maxpool n=2 .* type=int8 '
has err 'lrn dims=1x7x3x3 type=int8: skipped: .*supported types'
has err 'dir=bwd_w type=int8: skipped: '
has out '^skipped for want of a type: [0-9]+$'

# The rate counts each tensor in its own type: 6000 * (2 + 1) bytes.
run 0 bench --csv --time 0 'reorder dims=6000 type=bf16 to=u8'
awk -F, 'NR == 2 { bytes = $6 * $8 } END { exit !(bytes > 17.5 && bytes < 18.5) }' out ||
    die "the rate is not that of 18,000 bytes"

# Another type for the peer drops the keys that refine it.
run 0 bench --time 0 --peer self --peer-with type=f32 --peer-with alg=direct \
    'conv ic=16 oc=16 in=9x8 k=3 type=int8 dst=u8 quant=zero_points'
has out 'peer kilnn type=f32 alg=direct$'
has out '^geometric mean of 1: [0-9.]+x; '

run 0 bench --time 0 'conv ic=4 oc=4 in=5x5 denormal=src' 'linear in=8 oc=3 denormal=weights'
refuses 'denormal needs a float type' bench 'matmul m=1 k=8 n=1 denormal=src type=int8'
refuses 'denormal needs a float type' bench 'matmul m=1 k=8 n=1 denormal=src wtype=s4'
refuses 'denormal is for dir=fwd' bench 'conv ic=4 oc=4 in=5x5 denormal=src dir=bwd_d'

refuses 'quant needs type=int8' bench 'matmul m=1 k=8 n=1 quant=scales'
refuses 'wtype .*needs type=f32' bench 'matmul m=1 k=8 n=1 wtype=s4 type=int8'
refuses 'group needs wtype' bench 'matmul m=1 k=8 n=1 group=4'
refuses 'group=3 must divide the 8 terms' bench 'matmul m=1 k=8 n=1 wtype=s4 group=3'
refuses 'wtype needs a single size' bench 'linear in=2x4 oc=1 wtype=s8'
refuses 'dst is for dir=fwd only' bench 'conv ic=1 oc=1 in=4 dst=bf16 dir=bwd_d'
refuses 'to=f64 is not supported' bench 'reorder dims=4 to=f64'

# The tolerance is little more than one rounding to the output's type.
KILNN=$KILNN_FAULTY
export FAULT=scaled
for types in type=bf16 type=f16 type=int8 'type=int8 dst=s8' wtype=s4; do
    run 1 bench --time 0 "matmul m=40 k=30 n=50 $types"
    has err 'wrong result: dst\['
done
