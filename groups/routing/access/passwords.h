/* Hashes passwords off the loop, one at a time. Only a password's first use on a loop gets here.
 *
 * Anything but a right password is followed by a pause, which grows with the node's loops, so all
 * of them together stay below a third of a core. The queue is bounded for each host and for each
 * user on it, and those of a wrong password go to its back. */
#pragma once

#include "base/password.h"
#include "groups/machines/catalog/catalog_access.h"
#include "groups/routing/router.h"

enum {
    PASSWORDS_MAX_QUEUED = 64,
    PASSWORDS_MAX_QUEUED_BY_HOST = 16,
    PASSWORDS_MAX_QUEUED_BY_USER = 2, /* On one host. */
};

struct passwords *passwords_create(struct router *router, size_t loop_count);
/* Once the host is closed and its jobs have finished. */
void passwords_destroy(struct passwords *passwords);

/* `hash` is in the call's arena. */
typedef void passwords_handler(struct route_call *call, struct slice hash, void *context);

struct password_request {
    struct route_call *call;
    const char *remote_host; /* NULL for that of the call's login, if any. */
    struct slice password;
    struct slice salt;
    uint32_t cost;
    struct slice expected_hash; /* Empty if there is none. */
    bool is_new;
    passwords_handler *handler;
    void *context;
};

/* Copies the request. Equal ones share one hashing. Runs the handler later, or else fails the call
 * with OVERLOADED or CLOSED. */
void passwords_hash(const struct password_request *request);

/* Gives `password` a salt and a cost, and hashes with those. The handler stores the hash. */
void passwords_hash_new(StoredCredential *password, struct password_request request);

/* Sets the salt, the cost and the expected hash. NULL, for a user who has none, takes as long. */
void passwords_expect(struct password_request *request, const StoredCredential *password);

/* Whether it would take another password with this salt from this host. */
bool passwords_have_room(const struct password_request *request);
