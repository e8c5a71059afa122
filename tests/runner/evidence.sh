# shellcheck shell=bash
# The stages of tests/linearizability and tests/fuzz. Both read two variables:
#   SEED            the first seed [1]
#   BUDGET_SECONDS  how long to go on, for each fuzz target or over further seeds [the brief run]

stage linear test no "asan_build go_checker" "Porcupine on real nodes under kills, wipes, pauses, partitions and moves"

GO_CHECKER=tests/linearizability

make_go_stubs() (
    local file options=module=flotilla
    for file in proto/etcd/*.proto; do
        options+=,M${file#proto/}=flotilla/v1/etcd
    done
    cd "$GO_CHECKER" &&
        GOBIN=$CACHE/go-plugins CGO_ENABLED=0 go install google.golang.org/protobuf/cmd/protoc-gen-go \
            google.golang.org/grpc/cmd/protoc-gen-go-grpc &&
        rm -rf v1 &&
        PATH=$CACHE/go-plugins:$PATH protoc -I ../../proto --go_out="$options:." \
            --go-grpc_out="$options:." ../../proto/{flotilla/v1,etcd}/*.proto
)

make_go_checker() (
    export CGO_ENABLED=0
    make_go_stubs && cd "$GO_CHECKER" && go build -o ../../build-go/linearizability . &&
        go test -c -vet=off -o ../../build-go/verdicts .
)

need_go_checker() {
    exclusively build-go/tests.lock make_go_checker
}

vet_go_checker() (
    cd "$GO_CHECKER" && gofmt -d ./*.go | (! grep '') && CGO_ENABLED=0 go vet .
)

# Under the lock, since each build makes the stubs anew.
lint_go() {
    exclusively build-go/tests.lock vet_go_checker
}

stage_linear() {
    local status=0 log=$STAGE_DIRECTORY/log
    build-go/verdicts -test.v >"$log" || { status=1 && cat "$log"; }
    build-go/linearizability -binary build-asan/flotilla -keep build-go/failures \
        -seed "${SEED:-1}" -budget "${BUDGET_SECONDS:-0}s" | tee -a "$log" || status=1
    count "$(grep -cE '^ok |^ +--- PASS' "$log")" "$(grep -cE '^FAILED |^ +--- FAIL' "$log")"
    return "$status"
}

need_fuzz_build() {
    exclusively build-fuzz/tests.lock make_fuzz_build
}

make_fuzz_build() {
    CC=clang BUILD_TARGET=flotilla_fuzz build_in build-fuzz -DCMAKE_BUILD_TYPE=Debug \
        -DFLOTILLA_SANITIZE=address,undefined,fuzzer-no-link -DFLOTILLA_TESTS=ON
}

# Each target with the number of inputs in its brief run, the slowest first.
FUZZ_RUNS=(stored_log=4000 peer_frames=1500 api_calls=1000 grpc_connection=20000 grpc_messages=30000
    feed_frames=8000 feed_cursor=30000 snapshot=20000 configuration=20000 backup_blocks=3000 backup_file=5000
    json_connection=10000 http_requests=20000 run=100000 token=100000 stamp=3000 witness=1000 pairs=5000)

# fuzz_one NAME=RUNS: the brief run starts from the seeds alone, and longer ones share a corpus. The
# timeout is wide, since the tests in the foreground may leave it little processor time.
fuzz_one() {
    local name=${1%=*} limit=-runs=${1#*=}
    local seeds=$STAGE_DIRECTORY/$name log=$STAGE_DIRECTORY/$name.log corpus=$STAGE_DIRECTORY/$name.corpus
    if ((${BUDGET_SECONDS:-0} > 0)); then
        limit=-max_total_time=$BUDGET_SECONDS corpus=build-fuzz/corpus/$name
    fi
    mkdir -p "$seeds" "$corpus" build-fuzz/findings
    export FUZZ_TARGET=$name UBSAN_OPTIONS=print_stacktrace=1
    if FUZZ_SEEDS=$seeds build-fuzz/flotilla_fuzz >"$log" 2>&1 &&
        build-fuzz/flotilla_fuzz -seed="${SEED:-1}" "$limit" -reload=0 -timeout=300 -max_len=16384 \
            -len_control=50 -artifact_prefix="build-fuzz/findings/$name-" "$corpus" "$seeds" >"$log" 2>&1; then
        echo "ok $name: $(grep -a DONE "$log")"
    else
        tail -n 60 "$log"
        echo "FAILED $name. To replay: FUZZ_TARGET=$name build-fuzz/flotilla_fuzz build-fuzz/findings/FILE"
    fi
}

stage_fuzz() {
    local passed
    export STAGE_DIRECTORY
    export -f fuzz_one
    # shellcheck disable=SC2016 # The inner shell expands it.
    printf '%s\n' "${FUZZ_RUNS[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz_one "$1"' _ |
        tee "$STAGE_DIRECTORY/log"
    passed=$(grep -ac '^ok ' "$STAGE_DIRECTORY/log" || true)
    count "$passed" $((${#FUZZ_RUNS[@]} - passed))
}
