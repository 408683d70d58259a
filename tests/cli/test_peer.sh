# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

if [ -z "$PEER" ]; then
    refuses 'KILNN_DNNL_ROOT' bench --peer . "$here/small.txt"
    exit
fi

compare() {
    every_problem --peer "$PEER" "$@"
    # oneDNN's recurrent layers refuse some layouts, so those lines may lack a ratio if one is set.
    awk -F, -v varied=$# 'NR > 1 && !($NF > 0) && !(varied && $3 ~ / t=/) { exit 1 }' out || die "a problem has no ratio"
}
compare
compare layout=nchw weights=plain
compare layout=nhwc alg=direct --peer-with 'layout=nchw weights=plain'
has err '^geometric mean of [0-9]+: [0-9.]+x; worst '

# oneDNN's own log shows what it was given.
export ONEDNN_VERBOSE=1
run 0 bench --time 0 --threads 1 --peer "$PEER" 'conv ic=32 oc=32 in=8x8 k=3 act=relu' \
    weights=plain layout=nhwc --peer-with weights=packed
has out 'runtime:OpenMP,nthr:1$'
has out 'exec,cpu,convolution,.*src:f32::blocked:acdb.* wei:f32:a.*scratchpad:user.*eltwise_relu'

refuses 'holds no libdnnl.so' bench --peer . "$here/small.txt"
refuses 'absent.so' bench --peer absent.so "$here/small.txt"
