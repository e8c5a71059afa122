# shellcheck shell=bash
# The stage of tests/etcd. It reads SEED and BUDGET_SECONDS as those of evidence.sh do.

stage etcd test no "asan_build python etcdctl current_etcd etcd_clients" "the etcd API against a current etcd, and with etcdctl and clientv3"

need_etcd_clients() {
    ! can_have_new_go || exclusively build-go/etcd.lock \
        in_etcd_module go build -buildvcs=false -o ../../build-go/etcd-clients .
}

# To vet the main of ./server, Go would analyse all of etcd, and likewise all of Dragonboat.
lint_etcd_clients() {
    ! can_have_new_go ||
        in_etcd_module bash -c "gofmt -d . ../bench/dragonboat | (! grep '') && go vet . ./watchbench"
}

stage_etcd() {
    if ! can_have_new_go; then
        skip_stage "etcd needs Go $ETCD_GO_VERSION. $NO_MICROMAMBA"
        return
    fi
    run_pytest build-asan etcd --numprocesses "$(nproc)" --maxprocesses 3 --dist loadfile
}
