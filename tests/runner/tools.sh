# shellcheck shell=bash
# What the stages need. Each need_* function does its work once, however many stages call it at the
# same time. Tools are kept outside the checkout, so that a fresh clone finds them again.

TEST_PACKAGES=(
    clang libclang-rt-14-dev llvm mold iproute2 nftables
    ca-certificates clang-format clang-tidy libcmocka-dev patch python3-venv rocksdb-tools
    curl fish jq man-db mandoc shellcheck strace zsh
    chromium fonts-dejavu-core checkstyle maven openjdk-17-jdk-headless
)

# The last release that Debian 12's Go can build.
GRPCURL_VERSION=v1.8.9

# The etcd that tests/etcd builds, the Go that it asks for, and the Go to fetch if ours is older.
ETCD_VERSION=$(grep -oP 'go.etcd.io/etcd/server/v3 \K\S+' tests/etcd/go.mod)
ETCD_GO_VERSION=$(grep -oP '^go \K\S+' tests/etcd/go.mod)
NEW_GO_VERSION=1.26.3

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/flotilla
VENV=$CACHE/venv-$(cksum <tests/runner/requirements.txt | cut -d' ' -f1)
GRPCURL_DIRECTORY=$CACHE/grpcurl-$GRPCURL_VERSION
PATH=$VENV/bin:$GRPCURL_DIRECTORY:$PATH:$CACHE/etcd-server/usr/bin:$CACHE/prometheus/usr/bin
CURRENT_ETCD=$CACHE/etcd-$ETCD_VERSION/current-etcd
PATH=$CACHE/etcd-client/usr/bin:$PATH:${CURRENT_ETCD%/*}

# Container images set this, and then every pytest worker compiles all that it imports.
unset PYTHONDONTWRITEBYTECODE

# exclusively LOCK_FILE COMMAND...: runs the command under a lock, and shows its output if it fails.
exclusively() {
    local lock=$1 output
    shift
    mkdir -p "$(dirname "$lock")"
    if ! output=$({ flock 9 && "$@" 9>&-; } 9>"$lock" 2>&1); then
        echo "$output"
        return 1
    fi
}

# Everything that may ask for sudo's password, before any stage runs.
need_system_packages() {
    local languages=()
    command -v go >/dev/null || languages+=(golang-go)
    command -v npm >/dev/null || languages+=(npm)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${languages[@]}" &&
        need_package_index
}

# It is also test data, and container images come without one.
need_package_index() {
    if is_debian_12 && ! compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; then
        apt_get update
    fi
}

make_venv() {
    [[ -e $VENV/complete ]] && return
    rm -rf "$VENV" &&
        python3 -m venv "$VENV" &&
        "$VENV/bin/pip" install --quiet --no-compile --requirement tests/runner/requirements.txt &&
        touch "$VENV/complete"
}

need_python() {
    exclusively "$CACHE/venv.lock" make_venv
}

# need_benchmark_tools [PACKAGE...]: what every script in tests/bench needs, and those packages.
# shellcheck disable=SC2120 # Most need no more.
need_benchmark_tools() {
    install_packages ca-certificates python3-venv "$@" && need_package_index && need_python
}

make_grpcurl() {
    [[ -x $GRPCURL_DIRECTORY/grpcurl ]] && return
    # Without optimization it builds in far less time.
    GOBIN=$GRPCURL_DIRECTORY CGO_ENABLED=0 go install -gcflags='all=-N -l' -ldflags='-s -w' \
        "github.com/fullstorydev/grpcurl/cmd/grpcurl@$GRPCURL_VERSION"
}

need_grpcurl() {
    exclusively "$CACHE/grpcurl.lock" make_grpcurl
}

# unpack_package PACKAGE PROGRAM: for a package that would start a service if it were installed.
unpack_package() (
    command -v "$2" >/dev/null && return
    cd "$CACHE" &&
        apt-get download "$1" &&
        dpkg-deb --extract "$1"_*.deb "$1" &&
        rm "$1"_*.deb
)

need_etcd() {
    exclusively "$CACHE/etcd.lock" unpack_package etcd-server etcd
}

need_etcdctl() {
    exclusively "$CACHE/etcdctl.lock" unpack_package etcd-client etcdctl
}

# shellcheck disable=SC2034 # For the stages that cannot run without it.
NO_MICROMAMBA="Put micromamba on the PATH: Debian 12 has no package of it, so it is not installed for you."

# install_from_conda_forge DIRECTORY [OPTION...] PACKAGE...
install_from_conda_forge() {
    [[ -e $1/complete ]] && return
    rm -rf "$1" &&
        micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" &&
        touch "$1/complete"
}

is_go_new() {
    printf '%s\n' "go$ETCD_GO_VERSION" "$(go env GOVERSION)" | sort --version-sort --check=quiet
}

can_have_new_go() {
    is_go_new || command -v micromamba >/dev/null || [[ -e $CACHE/go-$NEW_GO_VERSION/complete ]]
}

# in_etcd_module COMMAND...: runs it in tests/etcd, with a Go that can build that. All commands there
# share these settings, so that Go compiles each dependency once.
in_etcd_module() (
    local new_go=$CACHE/go-$NEW_GO_VERSION
    if ! is_go_new; then
        exclusively "$CACHE/go.lock" install_from_conda_forge "$new_go" "go-nocgo=$NEW_GO_VERSION" || return
        unset GOROOT
        PATH=$new_go/bin:$PATH
    fi
    cd tests/etcd && CGO_ENABLED=0 "$@"
)

make_current_etcd() {
    [[ -x $CURRENT_ETCD ]] && return
    in_etcd_module go build -buildvcs=false -o "$CURRENT_ETCD.new" ./server &&
        mv "$CURRENT_ETCD.new" "$CURRENT_ETCD"
}

# Without a new Go it makes nothing, and the stage that wants it says so.
need_current_etcd() {
    ! can_have_new_go || exclusively "$CACHE/current-etcd.lock" make_current_etcd
}

need_promtool() {
    exclusively "$CACHE/prometheus.lock" unpack_package prometheus promtool
}

need_release_build() {
    exclusively build/tests.lock build_release
}

need_asan_build() {
    exclusively build-asan/tests.lock build_in build-asan -DCMAKE_BUILD_TYPE=Debug \
        -DFLOTILLA_SANITIZE=address,undefined -DFLOTILLA_TESTS=ON
}

need_sim_build() {
    BUILD_TARGET=flotilla_sim exclusively build-sim/tests.lock build_in build-sim -DFLOTILLA_TESTS=ON
}

need_tsan_build() {
    exclusively build-tsan/tests.lock build_in build-tsan -DCMAKE_BUILD_TYPE=Debug \
        -DFLOTILLA_SANITIZE=thread
}
