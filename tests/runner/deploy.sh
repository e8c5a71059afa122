# shellcheck shell=bash
# The stages of tests/deploy, and the other that needs Kubernetes. Images, and the layers that they
# share, are kept in the cache.

stage kube   test no      "python release_build kubernetes_tools" "two kube-apiservers on two tenants, through a kill and a restore"
stage deploy test no      "python etcd release_build containers" "the image, chart, compose file, .deb and unit, in real containers"
stage source test request "containers"                           "a cold build from a git URL, installed, runs a cluster"

CONTAINER_PACKAGES=(aardvark-dns buildah iptables mmdebstrap netavark openssl podman runc)
KUBERNETES_PACKAGES=(docker-compose=5.5.1 kubernetes-helm=4.2.0 kubernetes-server=1.34.3)
KUBERNETES_DIRECTORY=$CACHE/kubernetes-$(cksum <<<"${KUBERNETES_PACKAGES[*]}" | cut -d' ' -f1)
IMAGES=$CACHE/images

# As bare as Debian's slim image, so that it hides no missing dependency.
BASE_OPTIONS=(--variant=minbase bookworm)
BASE_IMAGE=localhost/base:$(cksum <<<"${BASE_OPTIONS[*]}" | cut -d' ' -f1)

can_have_kubernetes_tools() {
    command -v micromamba >/dev/null || [[ -e $KUBERNETES_DIRECTORY/complete ]]
}

# Prints why containers cannot run here, if they cannot.
find_obstacle_to_containers() {
    if ((EUID != 0)); then
        echo "containers and network namespaces need root"
    elif ! unshare --net --mount --pid --fork true 2>/dev/null; then
        echo "this machine makes no namespaces"
    elif ! can_have_kubernetes_tools; then
        echo "helm, kube-apiserver and docker-compose are missing. $NO_MICROMAMBA"
    fi
}

need_kubernetes_tools() {
    ! can_have_kubernetes_tools || exclusively "$CACHE/kubernetes.lock" \
        install_from_conda_forge "$KUBERNETES_DIRECTORY" --no-deps "${KUBERNETES_PACKAGES[@]}"
}

run_buildah() {
    buildah --root "$IMAGES/store" --runroot "$IMAGES/run" --storage-driver overlay "$@"
}

make_base_image() {
    run_buildah inspect --type image "$BASE_IMAGE" &>/dev/null && return
    local root container
    # The base reaches the packages in the way that this machine does.
    apt-config dump | grep -E '^Acquire::(Check-|https?::Proxy)' >"$IMAGES/apt.conf"
    container=$(run_buildah from scratch) &&
        root=$(run_buildah mount "$container") &&
        mmdebstrap --quiet --aptopt="$IMAGES/apt.conf" "${BASE_OPTIONS[@]}" "$root" &&
        run_buildah commit --quiet --rm "$container" "$BASE_IMAGE"
}

# build_image FILE TAG [OPTION...]: only the format `docker` has health checks.
build_image() {
    run_buildah build --isolation chroot --layers --format docker --pull-never \
        --build-arg "BASE=$BASE_IMAGE" --file "$1" --tag "localhost/$2" "${@:3}"
}

# What changes seldom. A tag keeps each from being pruned.
make_lasting_images() {
    install_packages "${CONTAINER_PACKAGES[@]}" &&
        need_kubernetes_tools &&
        make_base_image &&
        build_image deploy/Containerfile toolchain --target toolchain . &&
        build_image tests/deploy/Containerfile systemd --target systemd tests/deploy
}

need_containers() {
    [[ -n $(find_obstacle_to_containers) ]] || exclusively "$IMAGES/lock" make_lasting_images
}

# The compiler's cache is this machine's, which the release build has filled.
make_flotilla_images() {
    local compiled container root
    compiled=--volume=$(ccache --get-config cache_dir):/root/.cache/ccache
    build_image deploy/Containerfile package --target package "$compiled" . &&
        build_image deploy/Containerfile flotilla:test "$compiled" . &&
        container=$(run_buildah from localhost/package) &&
        root=$(run_buildah mount "$container") &&
        cp -r "$root/package" "$STAGE_DIRECTORY" &&
        run_buildah rm "$container" &&
        build_image tests/deploy/Containerfile machine "$STAGE_DIRECTORY/package"
}

make_source_image() {
    git clone --quiet --bare . "$STAGE_DIRECTORY/repository" &&
        build_image tests/deploy/source.Containerfile from-source --no-cache \
            "$STAGE_DIRECTORY/repository"
}

# test_in_containers IMAGE_MAKER MARK_EXPRESSION
test_in_containers() {
    local obstacle status=0
    obstacle=$(find_obstacle_to_containers)
    if [[ -n $obstacle ]]; then
        skip_stage "$obstacle"
        return
    fi
    # Every checkout uses the same tags.
    exec 8>"$IMAGES/lock" && flock 8
    "$1" >"$STAGE_DIRECTORY/images.log" 2>&1 || { cat "$STAGE_DIRECTORY/images.log" && return 1; }
    PATH=$KUBERNETES_DIRECTORY/bin:$PATH FLOTILLA_IMAGES=$IMAGES/store \
        FLOTILLA_PACKAGE=$STAGE_DIRECTORY/package/flotilla.deb \
        count_pytest tests/deploy/isolate pytest tests/deploy -q -m "$2" --numprocesses 3 \
        --dist loadfile 8>&- || status=$?
    # A build that failed leaves its container, and each leaves the image that it replaced.
    { run_buildah rm --all && run_buildah rmi --prune; } >/dev/null
    return "$status"
}

stage_kube() {
    if ! can_have_kubernetes_tools; then
        skip_stage "kube-apiserver is missing. $NO_MICROMAMBA"
        return
    fi
    PATH=$KUBERNETES_DIRECTORY/bin:$PATH FLOTILLA_BINARY=build/flotilla \
        count_pytest pytest tests/e2e/test_kube_apiserver.py -q
}

stage_deploy() {
    test_in_containers make_flotilla_images "not source"
}

stage_source() {
    test_in_containers make_source_image source
}
