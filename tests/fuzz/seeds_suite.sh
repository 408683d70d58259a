# shellcheck shell=sh
# Writes each of the command's test problems to a file of its own, in the folder $1.
set -eu
problems=$(cd "$(dirname "$0")/../cli" && pwd)
cd "$1"
grep -h '^[a-z]' "$problems/small.txt" "$problems/typed.txt" | split -l 1 - line_
printf '\357\273\277# Saved on Windows\r\n\r\nfill\tdims=2X3 # six\r\npad\302\240dims=1x2x3\r' >saved
