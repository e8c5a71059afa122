/* Judges handshakes, shard maps and ends, and leaves rows to the view of their kind. */
#include "tests/sim/checks/source_view.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "groups/routing/directory.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/sim.h"

#define SEAL(name) FLOTILLA__DISK__V1__SEAL__SEAL_##name
#define REQUIRE(view, condition, what)                                             \
    SIM_REQUIRE(condition, "selection %" PRIu64 ", %s: %s", (view)->selection->id, \
                (view)->source->name, what)

/* A deposed leader takes one to step down, and its follower another to miss it. */
enum { NOTICING_TIMEOUTS = 2 };

struct source_view source_view_make(struct sim *sim, const struct known_source *source,
                                    const Flotilla__V1__Selection *selection)
{
    return (struct source_view){
        .sim = sim,
        .source = source,
        .selection = selection,
        .keys = key_view_make(sim, source->id, selection),
        .log = {.sim = sim, .group_id = source->id, .selection = selection},
    };
}

struct source_view source_view_copy(const struct source_view *view,
                                    const Flotilla__V1__Selection *selection)
{
    struct source_view copy = *view;
    copy.keys = key_view_copy(&view->keys);
    copy.selection = copy.keys.selection = copy.log.selection = selection;
    copy.handshake = NULL;
    return copy;
}

void source_view_free(struct source_view *view)
{
    key_view_free(&view->keys);
}

void source_view_begin(struct source_view *view, uint64_t start_serial, uint64_t sent_us)
{
    view->sent_us = sent_us;
    view->moved_us = view->sim->now_us;
    view->keys.start_serial = view->log.start_serial = start_serial;
    view->state_revision = 0;
    view->has_ended = false;
}

/* ---- Handshakes ---- */

static bool tells_of(const Flotilla__V1__Handshake *handshake,
                     const Flotilla__Disk__V1__CatalogSource *state)
{
    bool is_same =
        state != NULL && handshake->n_labels == state->n_labels &&
        handshake->anchor_time_ms == state->anchor_time_ms &&
        handshake->complete == (state->seal == SEAL(COMPLETE)) &&
        slice_equal(slice_from_field(handshake->metadata), slice_from_field(state->metadata));
    for (size_t i = 0; is_same && i < state->n_labels; i++) {
        is_same = strcmp(handshake->labels[i]->name, state->labels[i]->name) == 0 &&
                  strcmp(handshake->labels[i]->value, state->labels[i]->value) == 0;
    }
    return is_same;
}

void source_view_take_handshake(struct source_view *view, const Flotilla__V1__Handshake *handshake,
                                struct arena *arena)
{
    const struct known_source *source = view->source;
    view->sim->situations[SITUATION_FEED_RELABELLED] += view->state_revision > 0;
    size_t revision = view->state_revision;
    while (revision < source->states.count &&
           !tells_of(handshake, source->states.items[revision])) {
        revision++;
    }
    REQUIRE(view, revision < source->states.count,
            "a handshake went back, or has labels that the catalog never had");
    view->state_revision = revision;
    view->handshake =
        message_unpack(handshake->base.descriptor, message_pack(&handshake->base, arena), arena);
}

/* ---- Rows ---- */

void source_view_take_index(struct source_view *view, const Flotilla__V1__Index *index)
{
    if (!view->source->is_keyspace) {
        log_view_take_index(&view->log, index);
    }
    slice_copy_to(slice_from_field(index->hash), view->index_hash);
    if (index->base_hash.len > 0) {
        view->sim->situations[view->source->is_keyspace ? SITUATION_FEED_MAP_CHANGED
                                                        : SITUATION_FEED_INDEX_CHANGED]++;
    }
}

uint64_t source_view_find_debt_us(struct source_view *view)
{
    return view->source->is_keyspace ? key_view_find_debt_us(&view->keys)
                                     : log_view_find_debt_us(&view->log);
}

static bool has_rows_until(struct source_view *view, uint64_t time_us)
{
    return (view->source->is_keyspace ? key_view_is_placed(&view->keys) : view->log.is_placed) &&
           source_view_find_debt_us(view) >= time_us;
}

static void take_keys(struct source_view *view, const struct feed_batch *batch, struct arena *arena)
{
    REQUIRE(view, batch->range != NULL, "a position came without its range");
    struct key_span range = {slice_from_field(batch->range->start),
                             slice_from_field(batch->range->end)};
    struct claim claim = {key_span_copy(range, arena), batch->revision};
    if (batch->kind == FEED_BATCH_CONTENTS) {
        key_view_take_contents(&view->keys, batch->changes, batch->change_count, claim);
        view->sim->situations[SITUATION_FEED_CONTENTS] += batch->change_count > 0;
    } else {
        key_view_take_changes(&view->keys, batch->changes, batch->change_count, claim);
    }
}

void source_view_take_batch(struct source_view *view, const struct feed_batch *batch,
                            struct arena *arena)
{
    view->sim->situations[SITUATION_FEED_SEGMENT] +=
        batch->from_segment && batch->kind == FEED_BATCH_CHANGES;
    bool is_empty =
        batch->change_count + batch->record_count == 0 && batch->kind == FEED_BATCH_CHANGES;
    view->moved_us = is_empty ? view->moved_us : view->sim->now_us;
    if (batch->position == NULL) {
        REQUIRE(view, is_empty, "rows came without a position");
    } else if (view->source->is_keyspace) {
        take_keys(view, batch, arena);
    } else if (batch->kind == FEED_BATCH_CHECKPOINT) {
        log_view_take_checkpoint(&view->log, batch->next_offset, batch->checkpoint);
    } else {
        log_view_take_records(&view->log, batch->records, batch->record_count,
                              slice_make(view->index_hash, FEED_HASH_BYTES));
    }
    REQUIRE(view, !batch->caught_up || has_rows_until(view, view->sent_us),
            "it is said to be caught up, but lacks what was written before it was asked for");
    view->keys.has_caught_up |= batch->caught_up;
}

void source_view_take_stall(struct source_view *view)
{
    view->moved_us = view->sim->now_us;
}

/* A new source asks each shard in turn for a goal, a start, an index and a page, and one that falls
 * behind for a place and a page. With frames lost, each answer may come just before a stall is due.
 */
static uint64_t count_slow_turns(const struct source_view *view, const struct sim_node *node)
{
    enum { QUESTIONS_PER_SHARD = 4, LATER_QUESTIONS = 2 };
    if (view->sim->scenario.weather.loss_percent == 0) {
        return 0;
    }
    if (view->caught_up_us != 0) {
        return LATER_QUESTIONS;
    }
    const struct directory_keyspace *keyspace =
        view->source->is_keyspace
            ? directory_get_keyspace(node->loops[0].router->directory, view->source->id)
            : NULL;
    return QUESTIONS_PER_SHARD * (keyspace != NULL ? keyspace->shard_count : 1);
}

void source_view_require_fresh(struct source_view *view, const struct sim_node *node,
                               uint64_t reading_since_us, bool caught_up)
{
    const struct sim *sim = view->sim;
    uint64_t since_us = MAX(MAX(source_view_find_debt_us(view), view->moved_us),
                            MAX(reading_since_us, node->paused_until_us));
    uint64_t timeouts = NOTICING_TIMEOUTS +
                        (sim->scenario.weather.straggler_percent > 0 ? STRAGGLER_TIMEOUTS : 0) +
                        (caught_up ? 0 : count_slow_turns(view, node));
    REQUIRE(view,
            since_us >= sim->now_us ||
                sim->now_us - since_us <=
                    timeouts * sim->scenario.tuning.timing.election_max_ms * US_PER_MS,
            "a frame says that nothing is new, long after a change");
}

/* ---- Ends ---- */

void source_view_take_end(struct source_view *view, const Flotilla__V1__Error *error)
{
    if (error == NULL) {
        REQUIRE(view, source_get_state(view->source)->seal != SEAL(UNSPECIFIED),
                "it ended as complete, but is not sealed");
        REQUIRE(view, has_rows_until(view, UINT64_MAX), "it ended as complete before all was sent");
        SIM_REACH(view->sim, FEED_COMPLETE);
        return;
    }
    if (strcmp(error->reason, "COMPACTED") == 0) {
        REQUIRE(view,
                view->source->is_keyspace ? key_view_lacks_history(&view->keys)
                                          : log_view_lacks_history(&view->log),
                "it ended with COMPACTED, but the history is there");
        SIM_REACH(view->sim, FEED_COMPACTED);
        return;
    }
    REQUIRE(view,
            strcmp(error->reason, "NOT_FOUND") == 0 && source_is_deleted(view->sim, view->source),
            error->message);
}

/* As feed.proto defines it, from the catalog of any member. */
static bool has_latest_map(const struct source_view *view)
{
    const struct sim_node *node = view->sim->nodes;
    while (!node->running || census_is_shut_out(&view->sim->census, node->id)) {
        node++;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(node->loops[0].router->directory, view->source->id);
    struct buffer map = {0};
    buffer_append_u8(&map, keyspace->layout.hashed);
    buffer_append_u8(&map, keyspace->layout.no_split);
    buffer_append_u32(&map, keyspace->layout.unit_depth);
    for (size_t i = 1; i < keyspace->shard_count; i++) {
        buffer_append_u32(&map, (uint32_t)keyspace->shards[i].range_start.size);
        buffer_append(&map, keyspace->shards[i].range_start);
    }
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256(map.data, map.size, hash);
    hash[FEED_HASH_BYTES - 1] |= 1;
    buffer_free(&map);
    return memcmp(hash, view->index_hash, FEED_HASH_BYTES) == 0;
}

static bool has_latest_index(const struct source_view *view)
{
    if (view->source->is_keyspace) {
        return has_latest_map(view);
    }
    const struct log_story *story = chronicle_get_log(view->sim, view->source->id);
    return slice_equal(log_story_get_hash(story, story->indexes.count),
                       slice_make(view->index_hash, FEED_HASH_BYTES));
}

const char *source_view_find_lack(struct source_view *view)
{
    if (source_is_deleted(view->sim, view->source) ||
        source_get_state(view->source)->seal == SEAL(COMPLETE)) {
        return "its end";
    }
    if (!has_rows_until(view, UINT64_MAX)) {
        return "rows";
    }
    if (!has_latest_index(view)) {
        return "the latest index";
    }
    if (!tells_of(view->handshake, source_get_state(view->source))) {
        return "the latest labels";
    }
    if (view->source->is_keyspace) {
        key_view_require_equal(&view->keys);
    }
    return NULL;
}
