# shellcheck shell=bash
# The stages of tests/run.
#
# To add one, declare it with `stage` and write stage_NAME. That function runs under `set -e`, and
# unless the stage is a check, it calls `count PASSED FAILED` with its numbers of test cases.
#
# A `check` has no test cases, and takes the processor time that the tests leave. A `search` has
# cases that read no clock, so it takes only what is left after that; the one that best fills all
# cores comes last. A `test` runs after the one before it. A `timed` test runs last, with the machine
# to itself.

#     name    kind   in quick  needs (see tools.sh)                what it does
stage lint    check  yes "python go_checker javascript_tools examples" "formats, linters, type checkers, includes, released protos"
stage tidy    check  no  "asan_build"                              "clang-tidy on the source and the tests"
stage unit    test   yes "asan_build"                              "cmocka, under ASan and UBSan"
stage fuzz    search no  "fuzz_build"                              "libFuzzer on what is parsed from the network and the disk"
stage bugs    search no  "sim_build"                               "the simulator catches every planted bug"
stage scripts search yes "asan_build"                              "scripted faults in the simulator, under ASan and UBSan"
stage sim     search yes "sim_build asan_build"                    "the simulator's seeds, some under ASan and UBSan"
stage e2e     test   yes "asan_build python grpcurl etcd etcdctl promtool examples" "real processes, under ASan and UBSan"
stage tsan    test   no  "tsan_build python"                       "the threaded paths, under TSan"
stage release timed  no  "release_build python etcd"               "the tests that measure time or memory"

SOURCE_FOLDERS=(base groups rpc server storage)

# list_files NAME_PATTERN [INTERPRETER]: the files of that name, and that interpreter's scripts.
list_files() {
    local folders=("${SOURCE_FOLDERS[@]}" .ci deploy docs tests)
    {
        find "${folders[@]}" -path 'docs/examples/*/flotilla' -prune -o -type f -name "$1" -print
        if (($# > 1)); then
            find "${folders[@]}" -type f -executable -exec grep -lE "^#!.*\b$2" {} + || true
        fi
    } | sort -u
}

# forbid_includes RULE HEADER_PATTERN FOLDER...
forbid_includes() {
    if grep -rnE --include='*.[ch]' "^\s*#\s*include\s*[<\"]($2)" "${@:3}"; then
        echo "$1"
        return 1
    fi
}

stage_lint() {
    local status=0 released
    list_files '*.[ch]' | xargs clang-format --dry-run --Werror || status=1
    list_files '*.py' python | xargs ruff format --quiet --diff || status=1
    list_files '*.py' python | xargs ruff check --quiet || status=1
    list_files '*.py' python | sed '\,^tests/e2e/,d; \,^tests/deploy/,d; \,^docs/examples/,d' |
        xargs -r mypy --strict --scripts-are-modules --no-error-summary || status=1
    list_files '*.sh' bash | xargs shellcheck --external-sources || status=1
    buf lint proto || status=1
    for released in tests/formats/*/descriptors.binpb; do
        buf breaking proto --against "$released" || status=1
    done
    lint_go || status=1
    lint_etcd_clients || status=1
    lint_dashboard || status=1
    lint_examples || status=1

    forbid_includes "Only storage/ may include RocksDB." 'rocksdb/' base groups rpc server || status=1
    local system='uv[./]|nghttp2/|pthread\.h|threads\.h|semaphore\.h|unistd\.h|time\.h'
    system+='|netdb\.h|netinet/|arpa/|poll\.h|sys/(socket|un|epoll|select|time|timerfd|random)\.h'
    forbid_includes "groups/ is handed its clock, randomness, threads and network." "$system" groups ||
        status=1
    return "$status"
}

stage_tidy() {
    list_files '*.c' | xargs python3 tests/runner/tidy.py build-asan "$CACHE/tidy"
}

# Recording the stack of each allocation takes a sixth of a simulation's time. What can be run again
# by hand, for the whole stack, keeps only the top. Below 2, leaks would go unreported.
SHORT_STACKS=malloc_context_size=4

# run_ctest DIRECTORY CTEST_OPTION...
run_ctest() {
    local status=0 log=$1/Testing/Temporary/LastTest.log started passed
    rm -f "$log"
    ASAN_OPTIONS=$SHORT_STACKS UBSAN_OPTIONS=print_stacktrace=1 ctest --test-dir "$@" \
        --parallel "$(nproc)" --no-tests=error --output-on-failure || status=$?
    # A case that crashed its program has started and not passed.
    started=$(grep -acF '[ RUN      ]' "$log" || true)
    passed=$(grep -acF '[       OK ]' "$log" || true)
    count "$passed" $((started - passed))
    return "$status"
}

stage_unit() {
    run_ctest build-asan --exclude-regex '^sim_' --timeout 300
}

# As a search it may long get no processor time.
stage_scripts() {
    run_ctest build-asan/tests/sim --timeout 900
}

# A run of seeds counts as one case.
stage_sim() {
    if [[ $QUICK == yes ]]; then
        build-sim/flotilla_sim --count 200 --jobs "$(nproc)" | tail -n 1
        count 1 0
        return
    fi
    build-sim/flotilla_sim --count 2000 --jobs "$(nproc)" --require-situations
    ASAN_OPTIONS=$SHORT_STACKS build-asan/flotilla_sim --seed 2001 --count 100 --jobs "$(nproc)" |
        tail -n 1
    count 2 0
}

stage_bugs() {
    local status=0 log=$STAGE_DIRECTORY/bugs.log
    tests/sim/planted-bugs | tee "$log" || status=$?
    count "$(grep -c ' caught by seed ' "$log")" "$(grep -c ' NOT CAUGHT ' "$log")"
    return "$status"
}

# count_pytest COMMAND...: runs a command that ends in pytest's options.
count_pytest() {
    local status=0 report=$STAGE_DIRECTORY/junit.xml cases failed skipped
    "$@" --junit-xml "$report" || status=$?
    read -r cases failed skipped < <(python - "$report" <<'PYTHON'
import sys
from xml.etree import ElementTree

outcomes = [{part.tag for part in case} for case in ElementTree.parse(sys.argv[1]).iter("testcase")]
failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
print(len(outcomes), failed, outcomes.count({"skipped"}))
PYTHON
    )
    count $((cases - failed - skipped)) "$failed"
    return "$status"
}

# run_pytest BUILD_DIRECTORY MARK_EXPRESSION [PYTEST_OPTION...]
run_pytest() {
    local marks=$2
    if [[ $QUICK == yes ]]; then
        marks="($marks) and not slow"
    fi
    FLOTILLA_BINARY=$1/flotilla count_pytest pytest tests/e2e -q -m "$marks" "${@:3}"
}

stage_e2e() {
    run_pytest build-asan "not (release or etcd or kubernetes)" --numprocesses "$(($(nproc) + 1))" \
        --maxprocesses 8 --dist worksteal
}

stage_tsan() {
    run_pytest build-tsan "threads and not release" --numprocesses "$(nproc)" --maxprocesses 4 \
        --dist worksteal
}

stage_release() {
    run_pytest build release
}
