/* Draws the writes, the compactions, the watches and the habits of their clients. */
#include "tests/sim/load/etcd_audience.h"

#include <inttypes.h>
#include <stdio.h>

#include "flotilla/v1/admin.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/load/etcd_watcher.h"
#include "tests/sim/load/operations.h"

#define TENANT_NAME "watched"

enum {
    MAX_WATCHERS = 3,
    MAX_OPEN_WATCHES = 6,
    MAX_TXN_KEYS = 4,
    WRITES_PER_STORM = 150,
    ACTIONS_PER_STORM = 80,
};

static const char *const keys[] = {"a", "a/1", "a/2", "a0", "b", "b/1", "c"};

struct etcd_audience {
    struct load *load;
    struct watched_tenant tenant;
    VECTOR(struct etcd_watcher *) watchers;
    struct event act;

    struct sim_call call;
    bool is_calling;
    unsigned write_count;
    struct event write;
};

static void schedule(struct sim *sim, struct event *event, uint64_t per_storm)
{
    sim_schedule(sim, event,
                 rng_below(&sim->rng, 2 * sim->scenario.storm_ms * US_PER_MS / per_storm));
}

/* ---- Watchers ---- */

static void add_watch(struct etcd_audience *audience, struct etcd_watcher *watcher)
{
    static const char *const spans[][2] = {{"a", ""},      {"a", ""},   {"a/", "a0"},
                                           {"a/2", "b/1"}, {"b", "b/"}, {"a/1", "a/2"},
                                           {"b/", ""},     {"d", "e"}};
    struct rng *rng = &audience->tenant.sim->rng;
    const char *const *span = spans[rng_below(rng, COUNT_OF(spans))];
    struct etcd_watch watch = {.view.keys = {slice_from_text(span[0]), slice_from_text(span[1])}};
    watch.view.skips_puts = rng_chance(rng, 10);
    watch.view.skips_deletions = rng_chance(rng, 10);
    watch.view.wants_previous = rng_chance(rng, 40);
    watch.wants_notices = rng_chance(rng, 40);
    watch.takes_fragments = rng_chance(rng, 40);
    if (rng_chance(rng, 60)) {
        uint64_t revision = audience->tenant.answered_revision + 3;
        watch.view.next_revision = revision - rng_below(rng, MIN(revision, 30));
    }
    etcd_watcher_add(watcher, watch);
}

static size_t count_wanted(const struct etcd_watcher *watcher)
{
    size_t count = 0;
    VECTOR_FOREACH (watch, &watcher->watches) {
        count += !(*watch)->is_unwanted && (*watch)->state != ETCD_WATCH_ENDED;
    }
    return count;
}

static struct etcd_watcher *draw_watcher(struct etcd_audience *audience)
{
    return audience->watchers
        .items[rng_below(&audience->tenant.sim->rng, audience->watchers.count)];
}

static void act(struct sim *sim, struct event *event)
{
    struct etcd_audience *audience = CONTAINER_OF(event, struct etcd_audience, act);
    if (!audience->load->running) {
        return;
    }
    struct rng *rng = &sim->rng;
    struct etcd_watcher *watcher = draw_watcher(audience);
    if (rng_chance(rng, 50)) {
        etcd_watcher_ask_progress(watcher);
    } else if (rng_chance(rng, 15)) {
        watcher->pause_percent = watcher->pause_percent == 0 ? 30 : 0;
    } else if (rng_chance(rng, 20)) {
        etcd_watcher_connect(watcher, sim_draw_member(sim));
    } else if (count_wanted(watcher) < MAX_OPEN_WATCHES) {
        add_watch(audience, watcher);
    } else {
        etcd_watcher_cancel(watcher,
                            watcher->watches.items[rng_below(rng, watcher->watches.count)]);
    }
    schedule(sim, event, ACTIONS_PER_STORM);
}

/* ---- The writer ---- */

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    (void)status;
    struct etcd_audience *audience = CONTAINER_OF(call, struct etcd_audience, call);
    struct watched_tenant *tenant = &audience->tenant;
    audience->is_calling = false;
    if (response != NULL && response->descriptor == &flotilla__v1__txn_response__descriptor) {
        uint64_t revision = ((const Flotilla__V1__TxnResponse *)response)->revision;
        tenant->answered_revision = MAX(tenant->answered_revision, revision);
        struct etcd_watcher *watcher = draw_watcher(audience);
        /* Its node may not have that write yet. */
        if (count_wanted(watcher) < MAX_OPEN_WATCHES && rng_chance(&tenant->sim->rng, 15)) {
            add_watch(audience, watcher);
        }
    } else if (response != NULL &&
               response->descriptor == &flotilla__v1__create_keyspace_response__descriptor) {
        tenant->keyspace_id =
            ((const Flotilla__V1__CreateKeyspaceResponse *)response)->keyspace->id;
    }
    schedule(tenant->sim, &audience->write, WRITES_PER_STORM);
}

static void send(struct etcd_audience *audience, route_handler *handler,
                 const ProtobufCMessage *request)
{
    audience->is_calling = true;
    call_send(&audience->call, sim_draw_member(audience->tenant.sim), handler, request);
}

static Flotilla__V1__Operation *draw_operation(struct etcd_audience *audience)
{
    struct rng *rng = &audience->tenant.sim->rng;
    struct arena *arena = &audience->call.arena;
    Flotilla__V1__Operation *operation =
        message_create(&flotilla__v1__operation__descriptor, arena);
    ProtobufCBinaryData key = field_from_text(keys[rng_below(rng, COUNT_OF(keys))]);
    if (rng_chance(rng, 25)) {
        operation->kind_case = FLOTILLA__V1__OPERATION__KIND_DELETE;
        operation->delete_ = message_create(&flotilla__v1__delete_request__descriptor, arena);
        operation->delete_->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
        operation->delete_->key = key;
        return operation;
    }
    char value[16];
    snprintf(value, sizeof value, "%u", ++audience->write_count);
    operation->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
    operation->put = message_create(&flotilla__v1__put_request__descriptor, arena);
    operation->put->key = key;
    operation->put->value = field_from_text(arena_string(arena, value));
    return operation;
}

static void write_keys(struct sim *sim, struct event *event)
{
    struct etcd_audience *audience = CONTAINER_OF(event, struct etcd_audience, write);
    struct watched_tenant *tenant = &audience->tenant;
    struct arena *arena = &audience->call.arena;
    if (!audience->load->running || audience->watchers.count == 0) {
        return;
    }
    arena_reset(arena);
    if (rng_chance(&sim->rng, 5)) {
        Flotilla__V1__CompactRequest *compact =
            message_create(&flotilla__v1__compact_request__descriptor, arena);
        compact->keyspace = TENANT_NAME;
        compact->revision =
            tenant->answered_revision - rng_below(&sim->rng, MIN(tenant->answered_revision, 10));
        tenant->compacted_revision = MAX(tenant->compacted_revision, compact->revision);
        send(audience, route_kv_compact, &compact->base);
        return;
    }
    Flotilla__V1__TxnRequest *txn = message_create(&flotilla__v1__txn_request__descriptor, arena);
    txn->keyspace = TENANT_NAME;
    txn->n_then_operations = rng_between(&sim->rng, 1, MAX_TXN_KEYS);
    txn->then_operations = ARENA_ARRAY(arena, Flotilla__V1__Operation *, txn->n_then_operations);
    for (size_t i = 0; i < txn->n_then_operations; i++) {
        txn->then_operations[i] = draw_operation(audience);
    }
    send(audience, route_kv_txn, &txn->base);
}

static bool is_answered(struct sim *sim, void *audience)
{
    (void)sim;
    return !((const struct etcd_audience *)audience)->is_calling;
}

static void await_answer(struct etcd_audience *audience)
{
    struct sim *sim = audience->tenant.sim;
    SIM_REQUIRE(sim_run_until(sim, is_answered, audience, 2 * audience->call.timeout_ms),
                "a call on the watched tenant was never answered");
}

static void create_tenant(struct etcd_audience *audience)
{
    struct sim *sim = audience->tenant.sim;
    Flotilla__V1__CreateKeyspaceRequest request = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    request.name = TENANT_NAME;
    request.etcd = true;
    for (int attempt = 0; audience->tenant.keyspace_id == 0; attempt++) {
        SIM_REQUIRE(attempt < 20, "the watched tenant cannot be made without any fault");
        send(audience, route_admin_create_keyspace, &request.base);
        await_answer(audience);
        sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    }
}

struct etcd_audience *etcd_audience_create(struct load *load)
{
    struct sim *sim = load->sim;
    if (!sim->scenario.chores[CHORE_ETCD_WATCHES]) {
        return NULL;
    }
    struct etcd_audience *audience = ALLOC(struct etcd_audience);
    *audience = (struct etcd_audience){
        .load = load,
        .tenant = {.sim = sim, .answered_revision = 1},
        .act.happen = act,
        .call = {.answer = take_answer,
                 .timeout_ms = 2 * sim->scenario.tuning.timing.election_max_ms},
        .write.happen = write_keys,
    };
    create_tenant(audience);
    for (size_t count = rng_between(&sim->rng, 1, MAX_WATCHERS); count > 0; count--) {
        struct etcd_watcher *watcher = etcd_watcher_create(&audience->tenant);
        watcher->requires_leader = rng_chance(&sim->rng, 50);
        watcher->max_pause_ms = sim->scenario.tuning.timing.election_min_ms;
        add_watch(audience, watcher);
        etcd_watcher_connect(watcher, sim_draw_member(sim));
        VECTOR_PUSH(&audience->watchers, watcher);
    }
    schedule(sim, &audience->act, ACTIONS_PER_STORM);
    schedule(sim, &audience->write, WRITES_PER_STORM);
    return audience;
}

void etcd_audience_require_truth(struct etcd_audience *audience, uint64_t limit_ms)
{
    if (audience == NULL) {
        return;
    }
    struct sim *sim = audience->tenant.sim;
    await_answer(audience);
    sim_cancel(sim, &audience->act);
    sim_cancel(sim, &audience->write);
    audience->tenant.answered_revision = watched_tenant_get_revision(&audience->tenant);
    VECTOR_FOREACH (watcher, &audience->watchers) {
        (*watcher)->pause_percent = 0;
        etcd_watcher_require_all(*watcher, limit_ms);
    }
    settling_require_rest(sim, limit_ms);

    VECTOR_FOREACH (watcher, &audience->watchers) {
        etcd_watcher_destroy(*watcher);
    }
    VECTOR_FREE(&audience->watchers);
    arena_free(&audience->call.arena);
    free(audience);
}
