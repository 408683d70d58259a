# shellcheck shell=sh
# Writes a small model for each operator, and for each rewrite of graphs, to the folder $1.
exec python3 -B "$(dirname "$0")/onnx/seeds.py" "$1"
