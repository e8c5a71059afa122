/* An address is tested by asking it who is calling, which any user may, and which names its
 * cluster. */
#include "server/cli/leaders.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "flotilla/v1/access.pb-c.h"
#include "server/runtime/system.h"

enum { TEST_TIMEOUT_MS = 2000, REST_MS = 1000 };

struct leader {
    char address[LEADERS_MAX_ADDRESS_BYTES + 1];
    struct rpc_channel *channel; /* NULL if the address is malformed, or not to be called. */
    bool is_being_tested;
    uint64_t cluster_id; /* Zero unless it has answered. */
    uint64_t next_test_ms;
};

struct leader_hint leader_hint_parse(const char *trailer)
{
    struct leader_hint hint = {0};
    const char *address = strchr(trailer, ' ');
    const char *cluster = address != NULL ? strchr(++address, ' ') : NULL;
    if (cluster != NULL && cluster - address <= LEADERS_MAX_ADDRESS_BYTES) {
        memcpy(hint.address, address, (size_t)(cluster - address));
        hint.cluster_id = strtoull(cluster + 1, NULL, 16);
    }
    return hint;
}

static void finish_test(void *context, const struct rpc_result *result)
{
    struct leader *leader = context;
    const Flotilla__V1__GetCallerResponse *answer = result->message;
    leader->is_being_tested = false;
    leader->cluster_id = result->status.code == RPC_OK ? answer->cluster_id : 0;
    leader->next_test_ms = system_now_ms() + REST_MS;
}

static void start_test(struct leader *leader)
{
    Flotilla__V1__GetCallerRequest request = FLOTILLA__V1__GET_CALLER_REQUEST__INIT;
    struct rpc_call_options options = {.path = "/flotilla.v1.Admin/GetCaller",
                                       .reply_type = &flotilla__v1__get_caller_response__descriptor,
                                       .timeout_ms = TEST_TIMEOUT_MS};
    leader->is_being_tested = true;
    rpc_channel_call(leader->channel, &options, &request.base, finish_test, leader);
}

/* NULL if there is no room for it. */
static struct leader *find_or_add(struct leaders *leaders, const char *address)
{
    VECTOR_FOREACH (leader, &leaders->items) {
        if (strcmp((*leader)->address, address) == 0) {
            return *leader;
        }
    }
    size_t size = strlen(address);
    if (leaders->items.count == ENDPOINTS_MAX || size > LEADERS_MAX_ADDRESS_BYTES) {
        return NULL;
    }
    struct leader *leader = ALLOC(struct leader);
    memcpy(leader->address, address, size + 1);
    leader->channel = endpoints_may_call(leaders->endpoints, address)
                          ? endpoints_connect(leaders->endpoints, address)
                          : NULL;
    VECTOR_PUSH(&leaders->items, leader);
    return leader;
}

struct rpc_channel *leaders_find_channel(struct leaders *leaders, const char *address,
                                         uint64_t cluster_id)
{
    struct leader *leader = address[0] != '\0' ? find_or_add(leaders, address) : NULL;
    if (leader == NULL || leader->channel == NULL) {
        return NULL;
    }
    if (leader->cluster_id != 0) {
        return leader->cluster_id == cluster_id ? leader->channel : NULL;
    }
    if (!leader->is_being_tested && system_now_ms() >= leader->next_test_ms) {
        start_test(leader);
    }
    return NULL;
}

void leaders_suspend(struct leaders *leaders, const struct rpc_channel *channel)
{
    VECTOR_FOREACH (leader, &leaders->items) {
        if ((*leader)->channel == channel) {
            (*leader)->cluster_id = 0;
            (*leader)->next_test_ms = system_now_ms() + REST_MS;
        }
    }
}

void leaders_close(struct leaders *leaders)
{
    VECTOR_FOREACH (leader, &leaders->items) {
        if ((*leader)->channel != NULL) {
            rpc_channel_destroy((*leader)->channel);
        }
        while ((*leader)->is_being_tested) {
            uv_run(leaders->endpoints->loop, UV_RUN_NOWAIT);
        }
        free(*leader);
    }
    VECTOR_FREE(&leaders->items);
}
