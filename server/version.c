/* The tests build this one file again, a version ahead, to have a release to upgrade to. */
#include "server/version.h"

#ifndef PAYLOAD_VERSIONS_AHEAD
#define PAYLOAD_VERSIONS_AHEAD 0
#endif

const struct build_versions build_versions = {
    .protocol = 1,
    .payload = 1 + PAYLOAD_VERSIONS_AHEAD,
};
