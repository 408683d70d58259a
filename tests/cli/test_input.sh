# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

printf '\357\273\277matmul\tm=2  k=3 n=4 \r\n\r\n \t\n# caf\303\251\r reorder dims=1X2x3#x' >saved.txt
run 0 bench --csv --time 0 saved.txt
rows 2
has out '^"saved.txt",1,"matmul m=2 k=3 n=4",'
has out '^"saved.txt",5,"reorder dims=1X2x3",'

printf '\302\240\nfill\302\240dims=2\302\240\n' >pasted.txt
run 0 bench --csv --time 0 pasted.txt
rows 1
has out '^"pasted.txt",2,"fill dims=2",'

# The project's suites are valid: every line is checked before the selection is.
refuses '^kilnn: --only none selects no problem' bench "$SUITES"/*.txt --only none

bad_line() {
    printf '# a comment\nreorder dims=1x2x3\n%s\n' "$2" >bad.txt
    refuses "^kilnn: bad.txt:3: .*$1" bench bad.txt
}
bad_line "unknown operation 'cnov'; the operations are: conv " 'cnov ic=1'
bad_line "unknown key 'oc'; matmul takes: b m k n" 'matmul m=1 k=1 n=1 oc=2'
bad_line "'m' is given twice" 'matmul m=1 k=1 n=1 m=1'
bad_line "'n' is missing" 'matmul m=1 k=1'
bad_line "expected key=value, without spaces, but found 'm'" 'matmul m = 1'
bad_line 'm=0 is out of range' 'matmul m=0 k=1 n=1'
bad_line 'is out of range' 'matmul m=99999999999999999999999 k=1 n=1'
bad_line 'm=-1: expected a whole number' 'matmul m=-1 k=1 n=1'
bad_line 'm=1,024: expected a whole number' 'matmul m=1,024 k=1 n=1'
bad_line 'm=2x2: expected a whole number' 'matmul m=2x2 k=1 n=1'
bad_line 'dims=1x2x: expected' 'reorder dims=1x2x'
bad_line 'more than 12 values' 'reorder dims=1x1x1x1x1x1x1x1x1x1x1x1x1'
bad_line 'act=tanh is not supported: expected relu' 'matmul m=1 k=1 n=1 act=tanh'
bad_line 'type=f64 is not supported' 'matmul m=1 k=1 n=1 type=f64'
bad_line 'dir=bwd_w is not supported for reorder' 'reorder dims=1x2x3 dir=bwd_w'
bad_line 'g=2 must divide both ic=3 and oc=4' 'conv ic=3 oc=4 g=2 in=8'
bad_line 'k has 2 values, but in has 3' 'conv ic=1 oc=1 in=4x4x4 k=3x3'
bad_line 'at most 3 spatial axes' 'conv ic=1 oc=1 in=4x4x4x4'
bad_line 'padding alone' 'maxpool ic=1 in=8 k=2 p=2'
bad_line 'too large: the limit' 'conv ic=2147483647 oc=2147483647 in=2147483647x2147483647'
bad_line 'too large: the tensors' 'conv ic=1000 oc=1000 in=100000x100000'
bad_line 'too large: .* operations' 'conv ic=1 oc=1 in=9000x9000 k=999 p=499'
bad_line 'byte 0xC3 in column 15' "$(printf 'reorder dims=1\303\2272')"
bad_line 'longer than 511' "$(printf '%600s' x)"

printf '\377\376c\000o\000' >utf16.txt
refuses 'utf16.txt:1: .*UTF-16' bench utf16.txt
echo '# nothing' >empty.txt
refuses 'empty.txt: the file holds no problem' bench empty.txt
refuses 'absent.txt: No such file' bench absent.txt
refuses 'needs a suite file, a problem line or --random' bench
refuses 'layout=hwc is not supported' bench saved.txt layout=hwc
refuses 'threads 0: expected' bench saved.txt --threads 0
refuses 'time nan: expected' bench saved.txt --time nan
refuses 'time needs a value' bench saved.txt --time
refuses 'unknown option --fast' bench saved.txt --fast
refuses 'needs --peer' bench saved.txt --peer-with weights=packed
refuses "'m' would give the peer another problem" bench saved.txt --peer . --peer-with m=3
