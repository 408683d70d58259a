#!/bin/sh
# seeds_ops.sh FOLDER: any bytes are a problem for fuzz_ops, so its seeds are pseudo-random ones.
LC_ALL=C awk -v folder="$1" 'BEGIN {
    state = 1
    for (seed = 0; seed < 2000; seed++) {
        file = folder "/" seed
        for (i = 0; i < 400; i++) {
            state = state * 16807 % 2147483647
            printf "%c", 1 + state % 255 >file
        }
        close(file)
    }
}'
