/* Tries calls once at their leaders, all together. What fails there goes to client_call(). */
#pragma once

#include "server/cli/client.h"
#include "server/cli/guide.h"

struct direct_call {
    struct rpc_channel *channel; /* From guide_choose(), or an endpoint's. Not NULL. */
    struct slice key;            /* The one that it was chosen for. */
    const ProtobufCMessage *request;
    void *reply;      /* NULL unless it succeeded. */
    bool is_in_doubt; /* It failed, but may have taken effect. */
};

/* NULL if the client keeps to its endpoints. */
struct guide *direct_create_guide(struct client *client, const char *keyspace);

/* Like guide_choose(), but takes a NULL guide, and has the map fetched if it names no channel. */
struct rpc_channel *direct_choose(struct guide *guide, struct slice key);

/* The method must be safe to repeat. Replies are in `arena`. Takes at most half of the client's
 * timeout, and returns what is left of that. The guide may be NULL. */
uint64_t direct_call_all(struct client *client, struct guide *guide, const struct method *method,
                         struct direct_call *calls, size_t count, struct arena *arena);
