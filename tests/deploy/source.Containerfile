# Follows "From source" in docs/deploy.md, and then deletes the clone. The context is a bare repository.
ARG BASE
FROM $BASE
SHELL ["bash", "-ec"]
RUN apt-get -qq update && apt-get -qq install --no-install-recommends git
RUN --mount=type=bind,target=/mnt \
    git clone --quiet file:///mnt /tmp/flotilla && cd /tmp/flotilla && \
    source deploy/setup.sh && install_packages "${BUILD_PACKAGES[@]}" && \
    cmake -B build -G Ninja && cmake --build build && cmake --install build && \
    rm -r /tmp/flotilla
