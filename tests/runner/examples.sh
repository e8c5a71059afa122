# shellcheck shell=bash
# Builds and lints the programs of docs/examples. Each is built in the cache, by the commands of
# their README, and only when it or the API has changed. build-examples/LANGUAGE links to the result.

declare -A EXAMPLE_BUILDS=(
    [go]='./generate && CGO_ENABLED=0 go build -buildvcs=false'
    [java]='mvn --batch-mode --quiet compile'
    [python]='./generate'
)

# list_example_sources LANGUAGE: leaves out what docs/examples/.gitignore names.
list_example_sources() {
    find "docs/examples/$1" \( -name bin -o -name election -o -name flotilla -o -name target \
        -o -name '.*_cache' -o -name __pycache__ \) -prune -o -type f -print | sort
    printf '%s\n' proto/flotilla/v1/{common,feed,kv,log}.proto tests/runner/{examples.sh,requirements.txt}
}

# make_example LANGUAGE
make_example() {
    local copy built
    copy=$CACHE/example-$1-$(list_example_sources "$1" | xargs cksum | cksum | cut -d' ' -f1)
    built=$copy/docs/examples/$1
    if [[ ! -e $copy/complete ]]; then
        rm -rf "$copy" && mkdir "$copy" &&
            list_example_sources "$1" | xargs cp --parents --target-directory "$copy" &&
            (cd "$built" && bash -c "${EXAMPLE_BUILDS[$1]}") &&
            touch "$copy/complete" || return
    fi
    mkdir -p build-examples
    [[ build-examples/$1 -ef $built ]] || ln -sfn "$built" "build-examples/$1"
}

# need_example LANGUAGE
need_example() {
    need_python && exclusively "$CACHE/example-$1.lock" make_example "$1"
}

need_examples() {
    need_example go && need_example java && need_example python
}

# The build has run javac with -Xlint:all -Werror. Checkstyle exits with 0 after warnings.
lint_examples() (
    local status=0 findings
    cd build-examples || return
    (cd python && mypy --strict --no-error-summary ./*.py) || status=1
    (cd go && gofmt -d ./*.go | (! grep '') && CGO_ENABLED=0 go vet .) || status=1
    findings=$(checkstyle -c /google_checks.xml java/src 2>&1) || status=1
    ! grep -vE '^(Starting audit|Audit done)' <<<"$findings" || status=1
    return "$status"
)
