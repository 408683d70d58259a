# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

if [ -z "$PEER" ]; then
    refuses 'KILNN_DNNL_ROOT' bench --peer . "$here/small.txt"
    exit
fi

compare() {
    every_problem --peer "$PEER" "$@"
    ! grep -q 'peer is wrong' err || die "oneDNN was given another problem"
    # oneDNN's recurrent layers refuse some layouts, so those lines may lack a ratio if one is set.
    awk -F, -v varied=$# 'NR > 1 && !($NF > 0) && !(varied && $3 ~ / t=/) { exit 1 }' out || die "a problem has no ratio"
}
compare
compare layout=nchw weights=plain
compare layout=nhwc alg=direct --peer-with 'layout=nchw weights=plain'
has err '^geometric mean of [0-9]+: [0-9.]+x; worst '

# Its RMS-norm gradient may subtract a mean, which is no fault of kilnn's.
run 0 bench --time 0 --peer "$PEER" 'rmsnorm dims=48x8 dir=bwd_d'

# It may refuse a narrow type. Its bytes saturate on x86 without VNNI, which gets a note.
every_problem --peer "$PEER" type=bf16
run 0 bench --time 0 --peer "$PEER" "$here/small.txt" type=int8
every_typed_problem --peer "$PEER"
if "$KILNN" info | grep -Eq 'avx512_(vnni|bf16)'; then
    ! grep -q 'peer is wrong' err || die "oneDNN was given another problem"
    ONEDNN_MAX_CPU_ISA=AVX2 run 0 bench --time 0 --peer "$PEER" 'conv ic=32 oc=32 in=8x8 k=3 type=int8'
    has err 'timed, although the peer is wrong: dst\['
    has out '^geometric mean of 1: [0-9.]+x; '
    # A wrong peer does not excuse a smaller fault of kilnn's, in an element that the sample misses.
    (
        KILNN=$KILNN_FAULTY
        export FAULT=speck ONEDNN_MAX_CPU_ISA=AVX2
        run 0 bench --time 0 'matmul m=40 k=64 n=50 type=int8 dst=f32'
        run 1 bench --time 0 --peer "$PEER" 'matmul m=40 k=64 n=50 type=int8 dst=f32'
        has err 'wrong result: dst\[17\]\[23\]'
    )
fi
unset ONEDNN_MAX_CPU_ISA

# oneDNN's own log shows what it was given.
export ONEDNN_VERBOSE=1
run 0 bench --time 0 --threads 1 --peer "$PEER" 'conv ic=32 oc=32 in=8x8 k=3 act=relu' \
    weights=plain layout=nhwc --peer-with weights=packed
has out 'runtime:OpenMP,nthr:1$'
has out 'exec,cpu,convolution,.*src:f32::blocked:acdb.* wei:f32:a.*scratchpad:user.*eltwise_relu'
run 0 bench --time 0 --peer "$PEER" 'conv ic=32 oc=32 in=8x8 type=int8 dst=s8 quant=zero_points'
has out 'exec,cpu,convolution,.*src:u8.* wei:s8.* bia:f32.* dst:s8.*wei:1:f32.*zero-points:src0:0'

refuses 'holds no libdnnl.so' bench --peer . "$here/small.txt"
refuses 'absent.so' bench --peer absent.so "$here/small.txt"
