/* Channels to the nodes that lead, at the addresses that the cluster gives for them.
 *
 * From here such an address may be out of reach, or another cluster's. So each is first tested, in
 * the background, and until it passes the caller keeps to its endpoints. */
#pragma once

#include "base/vector.h"
#include "server/cli/endpoints.h"

enum { LEADERS_MAX_ADDRESS_BYTES = 262 };

/* What the trailer of a reply says. */
struct leader_hint {
    char address[LEADERS_MAX_ADDRESS_BYTES + 1]; /* Empty if it says nothing. */
    uint64_t cluster_id;
};

struct leader_hint leader_hint_parse(const char *trailer);

/* Zero but for `endpoints` is empty. */
struct leaders {
    struct endpoints *endpoints;
    VECTOR(struct leader *) items;
};

/* NULL unless the address is known to answer for this cluster. */
struct rpc_channel *leaders_find_channel(struct leaders *leaders, const char *address,
                                         uint64_t cluster_id);

/* A call on the channel has failed, so it rests, and is then tested again. */
void leaders_suspend(struct leaders *leaders, const struct rpc_channel *channel);

/* Runs the loop until its tests have ended. */
void leaders_close(struct leaders *leaders);
