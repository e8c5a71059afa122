/* Who makes a call. It is a value that names records of the catalog, so what it may do is looked up
 * at each check, and ends when they are changed or removed. */
#pragma once

#include <stdint.h>

enum caller_kind {
    CALLER_ANONYMOUS, /* May do anything while authentication is off, and nothing once it is on. */
    CALLER_USER,
    CALLER_RESCUER, /* Holds this node's rescue token, and so is an administrator. */
    CALLER_NODE,    /* Work of the cluster's own, which no client asked for. */
};

struct caller {
    enum caller_kind kind;
    uint64_t credential_id; /* What a user showed. The ids of all users' credentials differ. */
};
