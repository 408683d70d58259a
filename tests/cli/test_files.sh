# shellcheck shell=sh source-path=SCRIPTDIR
# How `kilnn run` and the loader treat paths, which each system does in its own way.
. "$(dirname "$0")/common.sh"

# field TAG BYTES: a protobuf field, with its tag in octal and under 128 bytes.
field() {
    printf "%b%b%s" "\\0$1" "\\0$(printf %o "$(printf %s "$2" | wc -c)")" "$2"
}

# model LOCATION: computes aux = w + w, where w is two floats in that file.
model() {
    node=$(field 12 w && field 12 w && field 22 aux && field 42 Add)
    entry=$(field 12 location && field 22 "$1")
    weights=$(printf '\10\2\20\1\160\1' && field 102 w && field 152 "$entry")
    field 72 "$(field 12 "$node" && field 52 "$weights" && field 142 "$(field 12 aux)")"
    field 102 "$(printf '\20\21')"
}

# Its bytes include LF, CR and Ctrl-Z, which a file in text mode would lose.
folder='modèle 模型'
mkdir -p "$folder/é"
printf '\12\15\32\100\0\0\200\77' | tee outside.bin >"$folder/é/w.bin"
printf '\12\15\232\100\0\0\0\100' >doubled.bin

holds_the_result() {
    tail -c 8 "$1" | cmp -s - doubled.bin || die "$1 does not end in the result"
}

model é/w.bin >"$folder/m.onnx"
run 0 run "$folder/m.onnx" -o 结果.npy
holds_the_result 结果.npy
printf '\223old' >结果.npy
run 0 run "$PWD/$folder/m.onnx" -o 结果.npy
holds_the_result 结果.npy
(cd "$folder" && run 0 run m.onnx --output-dir ../results)
holds_the_result results/*aux*.npy

refuses 'would overwrite the input' run "$folder/m.onnx" -o "$folder/é/../m.onnx"
refuses 'would be written twice' run "$folder/m.onnx" -o new --trace ./new
refuses 'not a regular file' run "$folder"
refuses 'cannot read absent.onnx: [A-Z].*[a-z]$' run absent.onnx

# refuses_location PATTERN LOCATION
refuses_location() {
    model "$2" >"$folder/bad.onnx"
    refuses "$1" run "$folder/bad.onnx"
}
refuses_location "stays inside the model's folder" ../outside.bin
refuses_location "stays inside the model's folder" /outside.bin
refuses_location 'not a regular file' é
refuses_location 'cannot read .*模型/absent.bin' absent.bin

[ -n "$WINDOWS" ] || exit 0
model 'é\w.bin' >"$folder/m.onnx"
run 0 run "$folder\\m.onnx" -o "$folder\\y.npy"
holds_the_result "$folder/y.npy"
refuses 'would be written twice' run "$folder/m.onnx" -o new --trace '.\NEW'
refuses_location "stays inside the model's folder" '..\outside.bin'
refuses_location "stays inside the model's folder" 'C:outside.bin'
