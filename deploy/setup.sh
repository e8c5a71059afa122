# shellcheck shell=bash
# Installs Debian packages and builds Flotilla. Other scripts source it from the root.

# shellcheck disable=SC2034 # The scripts that source this file use it.
BUILD_PACKAGES=(
    ccache cmake gcc libc6-dev ninja-build pkgconf
    grpc-proto libprotobuf-c-dev libprotobuf-dev protobuf-c-compiler protobuf-compiler
    libbsd-dev libhttp-parser-dev libisal-dev libjansson-dev libjemalloc-dev libnghttp2-dev
    librocksdb-dev libssl-dev libstdc++-12-dev libuv1-dev libxxhash-dev libyaml-dev uthash-dev
    libcsv-dev libzstd-dev zlib1g-dev
)
# shellcheck disable=SC2034
DEB_PACKAGES=(dpkg-dev file)

is_debian_12() {
    grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# apt_get ARGUMENT...
apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo here. As root, run: apt-get $*" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# install_packages PACKAGE...: installs those that are missing, or on another system names them.
install_packages() {
    if ! is_debian_12; then
        echo "This is not Debian 12, so nothing is installed. You need what Debian calls: $*" >&2
        return
    fi
    local package missing=()
    for package; do
        if ! dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} > 0)); then
        echo "Installing ${missing[*]}"
        apt_get update || echo "Going on with the package lists that are here." >&2
        apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# build_in DIRECTORY [CMAKE_OPTION...]: configures, and builds all or $BUILD_TARGET. Every checkout
# shares one ccache.
build_in() (
    local directory=$1
    shift
    if command -v ninja >/dev/null; then
        export CMAKE_GENERATOR=Ninja
    fi
    if command -v ccache >/dev/null; then
        export CMAKE_C_COMPILER_LAUNCHER=ccache
    fi
    cmake -B "$directory" "$@" >/dev/null && rebuild_in "$directory"
)

# rebuild_in DIRECTORY: the same for a directory that is configured.
rebuild_in() {
    # The language is part of the cache's key, and containers have none.
    CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 LANG=C.UTF-8 \
        cmake --build "$1" --parallel "$(nproc)" --target "${BUILD_TARGET:-all}"
}

build_release() {
    build_in build -DCMAKE_BUILD_TYPE=Release
}
