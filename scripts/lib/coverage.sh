# shellcheck shell=bash disable=SC2154
# The stage that measures which lines of src/ the tests run.

# A kernel's line counts as run if any instruction set ran it.
report_coverage() {
    local folder=$builds/coverage
    install_python_packages "$builds/gcovr" gcovr==7.2
    "$builds/gcovr/bin/gcovr" --root "$root" --filter "$root/src/" "$folder/src" \
        --merge-mode-functions merge-use-line-min --txt "$folder/lines.txt" --fail-under-line 95 ||
        die "too few lines ran, or gcovr failed; see $folder/lines.txt"
    say "$(awk '/^TOTAL/ { print $3 " of " $2 }' "$folder/lines.txt") lines ran;" \
        "$folder/lines.txt lists the others"
}

# Counting makes the kernels tens of times slower, so whole models and PyTorch's tests are left out.
stage_coverage() {
    install_python_environment
    [[ ! -d $builds/coverage ]] || find "$builds/coverage" -name '*.gcda' -delete
    KILNN_TEST_SCALE=${KILNN_TEST_SCALE:-0.2} PYTEST_ADDOPTS="-k 'not test_real_models'" \
        skipped='^(large|package)[.]|^python[.](torch|cases)' \
        build_and_test coverage -DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 \
        -DKILNN_COVERAGE=ON -DKILNN_PROGRAMS=OFF -DKILNN_PYTHON=ON -DPython3_EXECUTABLE="$python"
    report_coverage
}
