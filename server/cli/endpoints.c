/* Races staggered health checks against each other. */
#include "server/cli/endpoints.h"

#include "base/alloc.h"
#include "base/macros.h"
#include "server/runtime/system.h"

enum { STAGGER_MS = 150 };

struct probe {
    struct race *race;
    size_t index;
    struct rpc_stream *stream; /* NULL once it has ended. */
};

struct race {
    uv_loop_t *loop;
    struct probe probes[ENDPOINTS_MAX];
    size_t open_count;
    const struct probe *winner;
    bool has_news;
    char last_error[RPC_MAX_STATUS_MESSAGE_BYTES];
};

struct rpc_channel *endpoints_connect(struct endpoints *endpoints, const char *address)
{
    const struct rpc_channel_options options = {.reason_trailer = "flotilla-error",
                                                .hint_trailer = "flotilla-leader",
                                                .authorization = endpoints->list.authorization,
                                                .tls = endpoints->list.tls};
    return strchr(address, '/') == NULL ? rpc_channel_create(endpoints->loop, address, &options)
                                        : NULL;
}

bool endpoints_may_call(const struct endpoints *endpoints, const char *address)
{
    bool is_safe = endpoints->list.authorization == NULL || endpoints->list.tls != NULL;
    for (size_t i = 0; !is_safe && i < endpoints->count; i++) {
        is_safe = strcmp(endpoints->items[i].address, address) == 0;
    }
    return is_safe;
}

bool endpoints_open(struct endpoints *endpoints, uv_loop_t *loop, const struct endpoint_list *list,
                    struct failure *failure)
{
    *endpoints = (struct endpoints){.loop = loop, .list = *list};
    char *rest = arena_string(&endpoints->arena, list->addresses);
    for (char *address; (address = strtok_r(rest, ", ", &rest)) != NULL; endpoints->count++) {
        if (endpoints->count == ENDPOINTS_MAX) {
            return failure_set(failure, "USAGE", "%s takes at most %d", list->flag, ENDPOINTS_MAX);
        }
        struct endpoint *endpoint = &endpoints->items[endpoints->count];
        endpoint->address = address;
        endpoint->channel = endpoints_connect(endpoints, address);
        if (endpoint->channel == NULL) {
            return failure_set(failure, "USAGE", "the endpoint '%s' is not HOST:PORT", address);
        }
    }
    return endpoints->count > 0 || failure_set(failure, "USAGE", "%s names no address", list->flag);
}

void endpoints_close(struct endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        rpc_channel_destroy(endpoints->items[i].channel);
    }
    arena_free(&endpoints->arena);
}

static void end_wait(uv_timer_t *timer)
{
    /* A timer that fires before the loop polls would otherwise leave it blocked there. */
    uv_stop(timer->loop);
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

void endpoints_wait(struct endpoints *endpoints, uint64_t duration_ms, const bool *wake)
{
    uv_timer_t *timer = ALLOC(uv_timer_t);
    uv_timer_init(endpoints->loop, timer);
    uv_update_time(endpoints->loop);
    uv_timer_start(timer, end_wait, duration_ms, 0);
    while (uv_is_active((uv_handle_t *)timer) && (wake == NULL || !*wake)) {
        uv_run(endpoints->loop, UV_RUN_ONCE);
    }
    uv_close((uv_handle_t *)timer, free_timer);
}

static void finish_probe(void *context, const struct rpc_result *result)
{
    struct probe *probe = context;
    struct race *race = probe->race;
    probe->stream = NULL;
    race->open_count--;
    race->has_news = true;
    /* Even a refusal shows that the process runs; the real call will learn more. */
    bool answered = result->status.code == RPC_OK || result->status.code == RPC_UNIMPLEMENTED ||
                    (result->status.reason[0] != '\0' && result->status.code == RPC_UNAVAILABLE);
    if (answered && race->winner == NULL) {
        race->winner = probe;
    }
    (void)snprintf(race->last_error, sizeof race->last_error, "%s", result->status.message);
    uv_stop(race->loop);
}

static void start_probe(struct endpoints *endpoints, struct race *race, size_t index,
                        uint64_t timeout_ms)
{
    struct rpc_call_options options = {.path = "/grpc.health.v1.Health/Check",
                                       .timeout_ms = timeout_ms};
    struct probe *probe = &race->probes[index];
    *probe = (struct probe){.race = race, .index = index};
    probe->stream = rpc_channel_call_bytes(endpoints->items[index].channel, &options, SLICE_EMPTY,
                                           finish_probe, probe);
    race->open_count++;
}

bool endpoints_find_live(struct endpoints *endpoints, uint64_t timeout_ms, size_t *index,
                         struct failure *failure)
{
    struct race race = {.loop = endpoints->loop};
    uint64_t deadline_ms = system_now_ms() + timeout_ms;
    uint64_t stagger_ms = MIN((uint64_t)STAGGER_MS, timeout_ms / endpoints->count);
    uv_update_time(endpoints->loop);
    for (size_t i = 0; i < endpoints->count && race.winner == NULL; i++) {
        uint64_t now_ms = system_now_ms();
        start_probe(endpoints, &race, (*index + i) % endpoints->count,
                    deadline_ms > now_ms ? deadline_ms - now_ms : 1);
        race.has_news = false;
        endpoints_wait(endpoints, stagger_ms, &race.has_news);
    }
    while (race.open_count > 0 && race.winner == NULL) {
        uv_run(endpoints->loop, UV_RUN_ONCE);
    }
    for (size_t i = 0; i < endpoints->count; i++) {
        if (race.probes[i].stream != NULL) {
            rpc_stream_cancel(race.probes[i].stream);
        }
    }
    while (race.open_count > 0) {
        uv_run(endpoints->loop, UV_RUN_ONCE);
    }
    if (race.winner != NULL) {
        *index = race.winner->index;
        return true;
    }
    failure_set(failure, "UNREACHABLE", "no node answers at ");
    for (size_t i = 0; i < endpoints->count; i++) {
        failure_append(failure, "%s%s", i > 0 ? "," : "", endpoints->items[i].address);
    }
    /* A node that speaks only TLS hangs up on a client that does not. */
    if (strstr(race.last_error, "TLS failed") != NULL ||
        strstr(race.last_error, "closed the connection") != NULL) {
        return failure_append(failure, " (%s); %s", race.last_error,
                              endpoints->list.tls != NULL
                                  ? "check that it speaks TLS, and both sides' certificates"
                                  : "if it speaks TLS, name its authority: see --help");
    }
    return failure_append(failure,
                          " (%s); name a running one with %s, or start a local cluster "
                          "with `flotilla dev`",
                          race.last_error, endpoints->list.flag);
}
