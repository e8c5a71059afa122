/* One visitor makes all the checked calls, one at a time, so each must see what the last saw. */
#include "tests/sim/load/mirrors.h"

#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "tests/sim/checks/mirror_rules.h"
#include "tests/sim/load/operations.h"
#include "tests/sim/load/sim_copier.h"

#define PREFIX "copy-"
#define KIND(name) FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_##name
#define NEW(mirrors, name) \
    message_create(&flotilla__v1__##name##__descriptor, &(mirrors)->call.arena)

static const struct copier_options tasks[] = {
    {.kind = KIND(KEYSPACE), .name = SHARDED_KEYSPACE, .mirror_name = PREFIX SHARDED_KEYSPACE},
    {.kind = KIND(KEYSPACE), .name = "default", .mirror_name = PREFIX "default"},
    {.kind = KIND(LOG), .name = "log", .is_prefix = true, .mirror_name = PREFIX "log"},
};

enum { RETRY_PAUSE_MS = 20 };

struct mirror {
    const struct known_source *original;
    char *name;
    mirrored_keys had;
    uint64_t end_offset;
    bool may_be_promoted;
    bool is_promoted;
    bool has_final_end; /* It has been read since. */
};

struct mirrors {
    struct load *load;
    struct sim *sim;
    VECTOR(struct sim_copier *) copiers;
    struct sim_copier *latest[COUNT_OF(tasks)];
    bool has_had_rivals; /* A killed copier's last call can be one. */
    bool may_fence;      /* A promotion has been asked for. */
    struct event chore;
    VECTOR(struct mirror) all;

    /* A visit reads all of one mirror. */
    struct sim_call call;
    bool is_busy;
    struct mirror *visited;
    void (*take)(struct mirrors *mirrors, const void *response);
    enum reason reason;
    bool is_equal;
    uint64_t offset;     /* Whose index is asked for. */
    struct buffer bytes; /* The last key, or the checkpoint so far. */
};

/* ---- Calls ---- */

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct mirrors *mirrors = CONTAINER_OF(call, struct mirrors, call);
    SIM_TRACE(mirrors->sim, "the visitor of %s gets %s", mirrors->visited->name,
              reason_get_name(status->reason));
    mirrors->is_busy = false;
    mirrors->reason = status->reason;
    if (response != NULL && mirrors->take != NULL) {
        mirrors->take(mirrors, response);
    }
}

static void ask(struct mirrors *mirrors, route_handler *handler, const ProtobufCMessage *request,
                void (*take)(struct mirrors *mirrors, const void *response))
{
    mirrors->is_busy = true;
    mirrors->take = take;
    call_send(&mirrors->call, sim_copier_draw_node(mirrors->sim), handler, request);
}

static ProtobufCBinaryData keep(struct mirrors *mirrors, ProtobufCBinaryData bytes)
{
    return slice_to_field(arena_copy(&mirrors->call.arena, slice_from_field(bytes)));
}

/* ---- Visits ---- */

static const struct log_story *get_log_story(const struct mirrors *mirrors)
{
    return chronicle_get_log(mirrors->sim, mirrors->visited->original->id);
}

/* With NULL, each of these three asks for the first page. */
static void take_keys(struct mirrors *mirrors, const void *response)
{
    const Flotilla__V1__ScanResponse *page = response;
    struct mirror *mirror = mirrors->visited;
    Flotilla__V1__ScanRequest *scan = NEW(mirrors, scan_request);
    scan->keyspace = mirror->name;
    if (page != NULL) {
        mirrors->is_equal &=
            mirror_check_keys(chronicle_get_keyspace(mirrors->sim, mirror->original->id),
                              &mirror->had, buffer_slice(&mirrors->bytes), page);
        if (page->n_items > 0) {
            buffer_assign(&mirrors->bytes, slice_from_field(page->items[page->n_items - 1]->key));
        }
        scan->page_token = keep(mirrors, page->next_page_token);
    }
    if (page == NULL || scan->page_token.len > 0) {
        ask(mirrors, route_kv_scan, &scan->base, take_keys);
    }
}

static void take_checkpoint(struct mirrors *mirrors, const void *response)
{
    const Flotilla__V1__ReadCheckpointResponse *page = response;
    Flotilla__V1__ReadCheckpointRequest *read = NEW(mirrors, read_checkpoint_request);
    read->group = mirrors->visited->name;
    if (page != NULL) {
        buffer_append(&mirrors->bytes, slice_from_field(page->data));
        read->page_token = keep(mirrors, page->next_page_token);
    }
    if (page == NULL || read->page_token.len > 0) {
        ask(mirrors, route_log_read_checkpoint, &read->base, take_checkpoint);
    } else {
        mirrors->is_equal &= mirror_check_checkpoint(get_log_story(mirrors), page->checkpoint,
                                                     buffer_slice(&mirrors->bytes));
    }
}

static void take_index(struct mirrors *mirrors, const void *response);

static void ask_for_index(struct mirrors *mirrors, uint64_t offset)
{
    Flotilla__V1__GetIndexRequest *get = NEW(mirrors, get_index_request);
    get->group = mirrors->visited->name;
    mirrors->offset = offset;
    if (offset != UINT64_MAX) {
        get->place_case = FLOTILLA__V1__GET_INDEX_REQUEST__PLACE_OFFSET;
        get->offset = offset;
    }
    ask(mirrors, route_log_get_index, &get->base, take_index);
}

static void take_index(struct mirrors *mirrors, const void *response)
{
    const struct log_story *story = get_log_story(mirrors);
    mirrors->is_equal &= mirror_check_index(story, mirrors->offset, response);
    if (mirrors->offset != UINT64_MAX) {
        ask_for_index(mirrors, UINT64_MAX);
    } else if (!mirrors->visited->is_promoted && story->checkpoints.count > 0 &&
               log_story_get_checkpoint_offset(story, 0) >= story->oldest_offset) {
        take_checkpoint(mirrors, NULL);
    }
}

static void take_records(struct mirrors *mirrors, const void *response)
{
    const Flotilla__V1__ReadResponse *page = response;
    Flotilla__V1__ReadRequest *read = NEW(mirrors, read_request);
    read->group = mirrors->visited->name;
    if (page != NULL) {
        struct mirror *mirror = mirrors->visited;
        SIM_REQUIRE(!mirror->has_final_end || page->end_offset == mirror->end_offset,
                    "%s has taken a copy after its promotion", mirror->name);
        mirrors->is_equal &=
            mirror_check_records(get_log_story(mirrors), &mirror->end_offset, page);
        if (mirror->is_promoted) {
            mirror_check_whole(get_log_story(mirrors), page);
            mirror->has_final_end = true;
        }
        read->start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
        read->from_offset = page->next_offset;
    }
    if (page == NULL || page->next_offset < page->end_offset) {
        ask(mirrors, route_log_read, &read->base, take_records);
    } else if (page->oldest_offset == page->end_offset) {
        ask_for_index(mirrors, UINT64_MAX);
    } else {
        ask_for_index(mirrors,
                      rng_between(&mirrors->sim->rng, page->oldest_offset, page->end_offset - 1));
    }
}

static void begin_visit(struct mirrors *mirrors, struct mirror *mirror)
{
    arena_reset(&mirrors->call.arena);
    buffer_clear(&mirrors->bytes);
    mirrors->visited = mirror;
    mirrors->is_equal = true;
}

static void visit(struct mirrors *mirrors, struct mirror *mirror)
{
    begin_visit(mirrors, mirror);
    (mirror->original->is_keyspace ? take_keys : take_records)(mirrors, NULL);
}

/* ---- Promotion and writes ---- */

static void take_promotion(struct mirrors *mirrors, const void *response)
{
    (void)response;
    mirrors->visited->is_promoted = true;
}

static void promote(struct mirrors *mirrors, struct mirror *mirror)
{
    begin_visit(mirrors, mirror);
    mirror->may_be_promoted = mirrors->may_fence = true;
    Flotilla__V1__PromoteMirrorRequest *request = NEW(mirrors, promote_mirror_request);
    request->kind = mirror->original->is_keyspace ? KIND(KEYSPACE) : KIND(LOG);
    request->name = mirror->name;
    ask(mirrors, route_mirror_promote, &request->base, take_promotion);
}

static const struct key_story *get_first_key(struct sim *sim, const struct mirror *mirror)
{
    const struct keyspace_story *story = chronicle_get_keyspace(sim, mirror->original->id);
    return story->keys.count > 0 ? &story->keys.items[0] : NULL;
}

static void take_write(struct mirrors *mirrors, const void *response)
{
    const struct mirror *mirror = mirrors->visited;
    SIM_REQUIRE(mirror->is_promoted, "%s has taken a write, and is a mirror", mirror->name);
    if (!mirror->original->is_keyspace) {
        SIM_REQUIRE(((const Flotilla__V1__ProposeResponse *)response)->first_offset ==
                        mirror->end_offset,
                    "%s does not go on from its last copied record", mirror->name);
        return;
    }
    const struct key_story *key = get_first_key(mirrors->sim, mirror);
    SIM_REQUIRE(((const Flotilla__V1__PutResponse *)response)->revision >
                    key->changes.items[key->changes.count - 1].revision,
                "%s has gone back to an earlier revision", mirror->name);
    SIM_REACH(mirrors->sim, MIRROR_PROMOTED);
}

static void write_to(struct mirrors *mirrors, struct mirror *mirror)
{
    static ProtobufCBinaryData text = {1, (uint8_t *)"x"};
    begin_visit(mirrors, mirror);
    if (mirror->original->is_keyspace) {
        const struct key_story *key = get_first_key(mirrors->sim, mirror);
        Flotilla__V1__PutRequest *put = NEW(mirrors, put_request);
        put->keyspace = mirror->name;
        put->key = key != NULL ? slice_to_field(key->key) : text;
        ask(mirrors, route_kv_put, &put->base, take_write);
        return;
    }
    Flotilla__V1__ProposeRequest *propose = NEW(mirrors, propose_request);
    propose->group = mirror->name;
    propose->records = &text;
    propose->n_records = 1;
    propose->request_id = text;
    ask(mirrors, route_log_propose, &propose->base, take_write);
}

/* ---- Chores ---- */

static void take_split(struct mirrors *mirrors, const void *response)
{
    if (((const Flotilla__V1__SplitShardResponse *)response)->changed) {
        SIM_REACH(mirrors->sim, MIRROR_SPLIT);
    }
}

static void split_apart_from_original(struct mirrors *mirrors, struct mirror *mirror)
{
    begin_visit(mirrors, mirror);
    Flotilla__V1__SplitShardRequest *split = NEW(mirrors, split_shard_request);
    split->keyspace = mirror->name;
    split->no_wait = true;
    split->place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_KEY;
    split->key = field_from_text(
        mirrors->load->keys[rng_below(&mirrors->sim->rng, LOAD_KEY_COUNT)].object.name);
    ask(mirrors, route_admin_split_shard, &split->base, take_split);
}

static void start_copier(struct mirrors *mirrors, size_t task)
{
    mirrors->latest[task] = sim_copier_start(mirrors->sim, tasks[task]);
    VECTOR_PUSH(&mirrors->copiers, mirrors->latest[task]);
}

static void do_chore(struct sim *sim, struct event *event)
{
    struct mirrors *mirrors = CONTAINER_OF(event, struct mirrors, chore);
    if (!mirrors->load->running) {
        return;
    }
    sim_schedule(sim, event, sim_draw_delay(sim, sim->scenario.storm_ms * US_PER_MS / 100));
    struct mirror *mirror = &mirrors->all.items[rng_below(&sim->rng, mirrors->all.count)];
    if (rng_chance(&sim->rng, 10)) {
        size_t task = rng_below(&sim->rng, COUNT_OF(tasks));
        bool is_killed = rng_chance(&sim->rng, 70);
        SIM_TRACE(sim, "FAULT the copier of %s %s", tasks[task].name,
                  is_killed ? "is killed" : "gets a rival");
        mirrors->has_had_rivals |= !is_killed || mirrors->latest[task]->is_calling;
        if (is_killed) {
            sim_copier_kill(mirrors->latest[task]);
        }
        start_copier(mirrors, task);
    } else if (mirrors->is_busy) {
        return;
    } else if (mirror->original->is_keyspace && sim->scenario.chores[CHORE_SPLITS] &&
               rng_chance(&sim->rng, 20)) {
        split_apart_from_original(mirrors, mirror);
    } else if (!mirror->original->is_keyspace && rng_chance(&sim->rng, 2)) {
        /* A promoted keyspace would expire keys of its own accord, so only logs race a copier. */
        promote(mirrors, mirror);
    } else {
        visit(mirrors, mirror);
    }
}

struct mirrors *mirrors_create(struct load *load)
{
    struct sim *sim = load->sim;
    if (!sim->scenario.chores[CHORE_MIRRORS]) {
        return NULL;
    }
    struct mirrors *mirrors = ALLOC(struct mirrors);
    *mirrors = (struct mirrors){
        .load = load,
        .sim = sim,
        .chore.happen = do_chore,
        .call = {.answer = take_answer, .timeout_ms = sim->scenario.tuning.timing.election_max_ms},
    };
    VECTOR_FOREACH (source, &sim->sources.all) {
        VECTOR_PUSH(&mirrors->all,
                    (struct mirror){.original = *source,
                                    .name = alloc_format(PREFIX "%s", (*source)->name)});
    }
    for (size_t task = 0; task < COUNT_OF(tasks); task++) {
        start_copier(mirrors, task);
    }
    sim_schedule(sim, &mirrors->chore, 1);
    return mirrors;
}

/* ---- The end ---- */

static bool is_still(struct sim *sim, void *context)
{
    (void)sim;
    const struct mirrors *mirrors = context;
    VECTOR_FOREACH (copier, &mirrors->copiers) {
        if ((*copier)->core == NULL && (*copier)->is_calling) {
            return false;
        }
    }
    return !mirrors->is_busy;
}

static void await_calls(struct mirrors *mirrors)
{
    SIM_REQUIRE(sim_run_until(mirrors->sim, is_still, mirrors, 10 * mirrors->call.timeout_ms),
                "a call on a mirror was never answered");
}

static void kill_all(struct mirrors *mirrors)
{
    VECTOR_FOREACH (copier, &mirrors->copiers) {
        SIM_REQUIRE(!(*copier)->was_fenced || mirrors->has_had_rivals || mirrors->may_fence,
                    "a copier was shut out, and had no rival");
        sim_copier_kill(*copier);
    }
    await_calls(mirrors);
}

static bool is_labelled_alike(struct sim *sim, const struct mirror *mirror)
{
    Flotilla__Disk__V1__CatalogSource original = *source_get_state(mirror->original);
    const struct known_source *copy =
        sources_find(&sim->sources, mirror->original->is_keyspace, mirror->name,
                     slice_from_field(original.identity));
    if (copy == NULL) {
        return false;
    }
    original.mirror = true;
    original.last_backup_ms = 0;
    original.original_revision = original.revision;
    original.original_lineage = source_get_state(copy)->original_lineage;
    original.revision = source_get_state(copy)->revision;
    struct arena arena = {0};
    bool is_alike = slice_equal(message_pack(&original.base, &arena),
                                message_pack(&source_get_state(copy)->base, &arena));
    arena_free(&arena);
    return is_alike;
}

static void check_equal(struct mirrors *mirrors, struct mirror *mirror)
{
    visit(mirrors, mirror);
    await_calls(mirrors);
    mirrors->is_equal &= is_labelled_alike(mirrors->sim, mirror);
}

static void insist(struct mirrors *mirrors, struct mirror *mirror,
                   void (*attempt)(struct mirrors *mirrors, struct mirror *mirror),
                   const char *what, uint64_t limit_ms)
{
    struct sim *sim = mirrors->sim;
    uint64_t deadline_us = sim->now_us + limit_ms * US_PER_MS;
    for (;;) {
        attempt(mirrors, mirror);
        await_calls(mirrors);
        if (mirrors->reason == REASON_OK && mirrors->is_equal) {
            return;
        }
        SIM_REQUIRE(sim->now_us < deadline_us, "%s never %s; last: %s", mirror->name, what,
                    reason_get_name(mirrors->reason));
        sim_run_for(sim, RETRY_PAUSE_MS);
    }
}

static void read_promoted_log(struct mirrors *mirrors, struct mirror *mirror)
{
    visit(mirrors, mirror);
    await_calls(mirrors);
    if (mirror->has_final_end && !mirrors->is_equal) {
        SIM_REACH(mirrors->sim, MIRROR_PROMOTED_BEHIND);
    }
    mirrors->is_equal = true;
}

static void require_promotion(struct mirrors *mirrors, struct mirror *mirror, uint64_t limit_ms)
{
    insist(mirrors, mirror, promote, "is promoted", limit_ms);
    if (!mirror->original->is_keyspace) {
        insist(mirrors, mirror, read_promoted_log, "is read", limit_ms);
    }
    insist(mirrors, mirror, write_to, "takes a write", limit_ms);
}

void mirrors_require_equal(struct mirrors *mirrors, uint64_t limit_ms)
{
    if (mirrors == NULL) {
        return;
    }
    sim_cancel(mirrors->sim, &mirrors->chore);
    await_calls(mirrors);
    if (mirrors->has_had_rivals) {
        kill_all(mirrors);
        for (size_t task = 0; task < COUNT_OF(tasks); task++) {
            start_copier(mirrors, task);
        }
    }
    limit_ms += COPIER_MAX_PAUSE_MS;
    VECTOR_FOREACH (mirror, &mirrors->all) {
        if (!mirror->may_be_promoted) {
            insist(mirrors, mirror, check_equal, "equals its original", limit_ms);
        }
    }
    VECTOR_FOREACH (mirror, &mirrors->all) {
        if (mirror->may_be_promoted || rng_chance(&mirrors->sim->rng, 50)) {
            require_promotion(mirrors, mirror, limit_ms);
        } else {
            write_to(mirrors, mirror);
            await_calls(mirrors);
        }
    }
    mirrors_destroy(mirrors);
}

void mirrors_destroy(struct mirrors *mirrors)
{
    if (mirrors == NULL) {
        return;
    }
    sim_cancel(mirrors->sim, &mirrors->chore);
    await_calls(mirrors);
    kill_all(mirrors);
    VECTOR_FOREACH (copier, &mirrors->copiers) {
        sim_copier_free(*copier);
    }
    VECTOR_FOREACH (mirror, &mirrors->all) {
        free(mirror->name);
        VECTOR_FREE(&mirror->had);
    }
    VECTOR_FREE(&mirrors->copiers);
    VECTOR_FREE(&mirrors->all);
    buffer_free(&mirrors->bytes);
    arena_free(&mirrors->call.arena);
    free(mirrors);
}
