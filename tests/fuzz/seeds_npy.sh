# shellcheck shell=sh
# Writes small .npy files to the folder $1.
set -eu
cd "$1"

# seed NAME VERSION DESCR FORTRAN_ORDER SHAPE DATA_BYTES, with a header of 118 bytes
seed() {
    {
        printf '\223NUMPY%b\000\166\000' "\\00$2"
        [ "$2" = 1 ] || printf '\000\000'
        printf '%-117s\n' "{'descr': $3, 'fortran_order': $4, 'shape': ($5), }"
        printf "%.$6s" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz
    } >"$1.npy"
}

seed floats 1 "'<f4'" False '2, 3' 24
seed swapped 2 "'>i8'" False '3,' 24
seed fortran 3 "'<f2'" True '2, 3, 4' 48
seed scalar 1 "'<i4'" False '' 4
seed empty 1 "'|u1'" True '0, 7' 0
seed mask 1 "'|b1'" False '2L, 2L' 4
seed doubles 1 "'<f8'" False '2,' 16
seed records 1 "[('a', '<i2'), ('shape', '|i1')]" False '2,' 6
seed objects 1 "'|O'" False '1,' 9
printf 'PK\003\004 an archive' >archive.npz
