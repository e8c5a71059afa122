/* Who makes a call. It is a value that names records of the catalog, so what it may do is looked up
 * at each check, and ends when they are changed or removed. */
#pragma once

#include "base/slice.h"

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

/* What a client shows. At most one of the three is set. */
struct login {
    struct slice token;

    const char *user;
    struct slice password;

    /* Of a verified certificate, the most telling first. */
    const char **certificate_names;
    size_t certificate_name_count;

    const char *remote_host; /* Password checks are shared out by it. */
    /* May be NULL. The connection's own, zero at first: the password that it last got right. */
    uint64_t *proven_id;
};
