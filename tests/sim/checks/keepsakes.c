/* Asks through the public calls. Whether an entry was kept is known from the chain values of what
 * replicas have applied, not from the ancestry that the product goes by. */
#include "tests/sim/checks/keepsakes.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "flotilla/v1/kv.pb-c.h"
#include "flotilla/v1/log.pb-c.h"
#include "groups/machines/catalog/catalog_breaks.h"
#include "groups/routing/feed/bookmark.h"
#include "groups/routing/feed/source.h"
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/lineages.h"
#include "tests/sim/world/call.h"
#include "tests/sim/world/feed_call.h"

enum { FIRST_COUNT = 8, LATEST_COUNT = 24, PATIENCE_TIMEOUTS = 8, MAX_ATTEMPTS = 8 };

struct keepsake {
    struct arena arena;
    ProtobufCBinaryData encoded;
    struct token token;
    struct slice key;  /* Empty for a proposal. */
    struct slice data; /* The value, or the last record. */
};

struct keepsakes {
    struct keepsake items[FIRST_COUNT + LATEST_COUNT];
    size_t noted_count;
    bool is_being_checked;
};

struct keepsakes *keepsakes_create(void)
{
    return ALLOC(struct keepsakes);
}

void keepsakes_destroy(struct keepsakes *keepsakes)
{
    for (size_t i = 0; i < COUNT_OF(keepsakes->items); i++) {
        arena_free(&keepsakes->items[i].arena);
    }
    free(keepsakes);
}

static void keep(struct keepsakes *keepsakes, ProtobufCBinaryData token, struct slice key,
                 ProtobufCBinaryData data)
{
    size_t number = keepsakes->noted_count++;
    struct keepsake *kept =
        &keepsakes
             ->items[number < FIRST_COUNT ? number
                                          : FIRST_COUNT + (number - FIRST_COUNT) % LATEST_COUNT];
    arena_reset(&kept->arena);
    kept->encoded = slice_to_field(arena_copy(&kept->arena, slice_from_field(token)));
    kept->key = arena_copy(&kept->arena, key);
    kept->data = arena_copy(&kept->arena, slice_from_field(data));
    struct status status;
    SIM_REQUIRE(token_decode(slice_from_field(kept->encoded), &kept->token, &status),
                "a write's token cannot be read");
}

void keepsakes_note(struct sim *sim, const ProtobufCMessage *request,
                    const ProtobufCMessage *response)
{
    if (sim->keepsakes->is_being_checked) {
        return;
    }
    if (response->descriptor == &flotilla__v1__put_response__descriptor) {
        const Flotilla__V1__PutRequest *put = (const void *)request;
        keep(sim->keepsakes, ((const Flotilla__V1__PutResponse *)response)->token,
             slice_from_field(put->key), put->value);
    } else if (response->descriptor == &flotilla__v1__propose_response__descriptor) {
        const Flotilla__V1__ProposeRequest *proposal = (const void *)request;
        keep(sim->keepsakes, ((const Flotilla__V1__ProposeResponse *)response)->token, SLICE_EMPTY,
             proposal->records[proposal->n_records - 1]);
    }
}

/* ---- Calls ---- */

struct trial {
    struct sim *sim;
    struct sim_node *node;
    const struct keepsake *keepsake;
    uint64_t patience_ms;
    struct arena arena;

    struct sim_call call;
    struct feed_caller caller;
    Flotilla__V1__Selection selection;
    bool is_selection_sent;
    bool is_over;
    enum reason reason;
    const void *response;
};

static const struct directory *get_directory(const struct trial *trial)
{
    return trial->node->loops[0].router->directory;
}

static bool is_over(struct sim *sim, void *trial)
{
    (void)sim;
    return ((const struct trial *)trial)->is_over;
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct trial *trial = CONTAINER_OF(call, struct trial, call);
    trial->is_over = true;
    trial->reason = status->reason;
    if (response != NULL) {
        trial->response = message_unpack(response->descriptor,
                                         message_pack(response, &trial->arena), &trial->arena);
    }
}

static enum reason ask(struct trial *trial, route_handler *handler, const ProtobufCMessage *request)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        trial->is_over = false;
        trial->call = (struct sim_call){.answer = take_answer, .timeout_ms = trial->patience_ms};
        call_send(&trial->call, trial->node, handler, request);
        SIM_REQUIRE(sim_run_until(trial->sim, is_over, trial, 2 * trial->patience_ms),
                    "no answer to a call with a token");
        arena_free(&trial->call.arena);
        if (trial->reason != REASON_NO_QUORUM && trial->reason != REASON_STALE_ROUTE) {
            break;
        }
    }
    return trial->reason;
}

/* ---- Cursors ---- */

static const Flotilla__V1__SubscribeRequest *build_request(struct feed_caller *caller,
                                                           struct arena *arena)
{
    struct trial *trial = CONTAINER_OF(caller, struct trial, caller);
    if (trial->is_selection_sent) {
        return NULL;
    }
    Flotilla__V1__SubscribeRequest *request =
        message_create(&flotilla__v1__subscribe_request__descriptor, arena);
    request->add = ARENA_NEW(arena, Flotilla__V1__Selection *);
    request->add[request->n_add++] = &trial->selection;
    trial->is_selection_sent = true;
    return request;
}

static bool take_frames(struct feed_caller *caller, struct slice bytes)
{
    struct trial *trial = CONTAINER_OF(caller, struct trial, caller);
    const Flotilla__V1__SubscribeResponse *response =
        message_unpack(&flotilla__v1__subscribe_response__descriptor, bytes, &trial->arena);
    const Flotilla__V1__Error *error =
        response->n_refusals > 0 ? response->refusals[0]->error : NULL;
    for (size_t i = 0; i < response->n_frames; i++) {
        const Flotilla__V1__Frame *frame = response->frames[i];
        SIM_REQUIRE(frame->body_case != FRAME_BODY(ROWS) || !frame->rows->caught_up,
                    "a cursor that has passed a lost write has caught up");
        error = frame->body_case == FRAME_BODY(END) ? frame->end->error : error;
    }
    if (error != NULL) {
        trial->is_over = true;
        trial->reason = reason_find(error->reason);
    }
    return true;
}

static void take_end(struct feed_caller *caller, const struct status *status)
{
    (void)caller;
    sim_fail("a stream with an old cursor ended: %s", status->message);
}

/* The cursor is that of a subscriber who had just been sent the write. */
static void require_cursor_refused(struct trial *trial, const char *name,
                                   const Flotilla__Disk__V1__CatalogSource *source)
{
    const struct token *token = &trial->keepsake->token;
    struct bookmark bookmark = {.lineage = token->lineage,
                                .source = source_make_fingerprint(source, name),
                                .filter = checksum_crc32c(SLICE_EMPTY),
                                .mark = token->revision,
                                .range = {token->range_start, token->range_end}};
    flotilla__v1__selection__init(&trial->selection);
    trial->selection.id = 1;
    if (token->keyspace_id != 0) {
        bookmark.lineage.epoch = token->keyspace_id;
        trial->selection.target_case = FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
        trial->selection.keyspace = arena_string(&trial->arena, name);
    } else {
        trial->selection.target_case = FLOTILLA__V1__SELECTION__TARGET_GROUP;
        trial->selection.group = arena_string(&trial->arena, name);
    }
    struct buffer bytes = {0};
    bookmark_encode(&bookmark, &bytes);
    ProtobufCBinaryData position = slice_to_field(buffer_slice(&bytes));
    trial->selection.cursor = &position;
    trial->selection.n_cursor = 1;

    trial->is_over = false;
    trial->caller = (struct feed_caller){
        .build_request = build_request, .take_response = take_frames, .take_end = take_end};
    struct feed_call *call = feed_call_open(trial->node, &trial->caller);
    enum reason expected = token->keyspace_id != 0 ? REASON_COMPACTED : REASON_LINEAGE_MISMATCH;
    SIM_REQUIRE(sim_run_until(trial->sim, is_over, trial, trial->patience_ms) &&
                    trial->reason == expected,
                "a cursor that has passed a lost write of '%s' does not get %s", name,
                reason_get_name(expected));
    feed_call_close(call);
    buffer_free(&bytes);
    trial->sim->situations[SITUATION_LOST_CURSOR_REFUSED]++;
}

/* ---- Tokens ---- */

static bool is_entry_kept(const struct trial *trial)
{
    const struct token *token = &trial->keepsake->token;
    const struct directory_group *group =
        directory_get_group(get_directory(trial), token->group_id);
    return group != NULL && lineages_share_entry(trial->sim, group->id, token->lineage.epoch,
                                                 group->lineage.epoch, token->position.index);
}

static void count_verdict(const struct trial *trial, bool is_honoured)
{
    const struct token *token = &trial->keepsake->token;
    const struct directory_group *group =
        directory_get_group(get_directory(trial), token->group_id);
    uint64_t *situations = trial->sim->situations;
    situations[SITUATION_LOST_TOKEN_REFUSED] += !is_honoured;
    situations[SITUATION_KEPT_TOKEN_HONOURED] +=
        is_honoured && group != NULL && !lineage_equal(group->lineage, token->lineage);
}

/* Or the cursor would be refused just for being ahead. A log that is sealed or full stays short. */
static void reuse_offsets(struct trial *trial, char *group)
{
    Flotilla__V1__ClaimRequest claim = FLOTILLA__V1__CLAIM_REQUEST__INIT;
    claim.group = group;
    if (ask(trial, route_log_claim, &claim.base) != REASON_OK) {
        return;
    }
    Flotilla__V1__ProposeRequest proposal = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    proposal.group = group;
    proposal.writer_epoch = ((const Flotilla__V1__ClaimResponse *)trial->response)->writer_epoch;
    proposal.n_records = trial->keepsake->token.revision;
    proposal.records = ARENA_ARRAY(&trial->arena, ProtobufCBinaryData, proposal.n_records);
    for (size_t i = 0; i < proposal.n_records; i++) {
        proposal.records[i] = slice_to_field(slice_from_text("new"));
    }
    ask(trial, route_log_propose, &proposal.base);
}

static void try_proposal(struct trial *trial)
{
    const struct keepsake *keepsake = trial->keepsake;
    const struct token *token = &keepsake->token;
    const struct directory_group *group =
        directory_get_group(get_directory(trial), token->group_id);
    if (group == NULL) {
        return;
    }
    Flotilla__V1__ReadRequest read = FLOTILLA__V1__READ_REQUEST__INIT;
    read.group = arena_string(&trial->arena, group->name);
    read.start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    read.from_offset = token->revision - 1;
    read.consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
    read.tokens = (ProtobufCBinaryData *)&keepsake->encoded;
    read.n_tokens = 1;
    enum reason reason = ask(trial, route_log_read, &read.base);
    bool is_kept = is_entry_kept(trial);
    SIM_REQUIRE(is_kept ? reason == REASON_OK || reason == REASON_COMPACTED
                        : reason == REASON_LINEAGE_MISMATCH,
                "g%" PRIu64 " has %s entry %" PRIu64 ", and its token gets %s", token->group_id,
                is_kept ? "kept" : "lost", token->position.index, reason_get_name(reason));
    const Flotilla__V1__ReadResponse *page = trial->response;
    SIM_REQUIRE(reason != REASON_OK ||
                    (page->n_records > 0 &&
                     slice_equal(slice_from_field(page->records[0]->data), keepsake->data)),
                "g%" PRIu64 " honours a token, and lacks its record", token->group_id);
    count_verdict(trial, is_kept);
    if (!is_kept) {
        reuse_offsets(trial, read.group);
        group = directory_get_group(get_directory(trial), token->group_id);
        require_cursor_refused(trial, read.group, group->source);
    }
}

static bool touches_break(const struct directory_keyspace *keyspace, const struct token *token,
                          bool only_lost)
{
    struct key_span range = {token->range_start, token->range_end};
    for (size_t i = 0; i < keyspace->source->n_breaks; i++) {
        const Flotilla__Disk__V1__HistoryBreak *broken = keyspace->source->breaks[i];
        bool is_lost = broken->gap ||
                       (broken->former_group_id != 0 && broken->former_group_id != token->group_id);
        if ((is_lost || !only_lost) &&
            !key_span_is_empty(key_span_intersect(range, catalog_get_break_range(broken)))) {
            return true;
        }
    }
    return false;
}

static bool shows_write(const struct trial *trial, const Flotilla__V1__KeyValue *item)
{
    const struct keepsake *keepsake = trial->keepsake;
    uint64_t revision = keepsake->token.revision;
    if (item == NULL) {
        return lineages_was_removed_after(trial->sim, keepsake->key, revision);
    }
    return item->mod_revision > revision ||
           (item->mod_revision == revision &&
            slice_equal(slice_from_field(item->value), keepsake->data));
}

static void try_put(struct trial *trial)
{
    const struct keepsake *keepsake = trial->keepsake;
    const struct token *token = &keepsake->token;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(get_directory(trial), token->keyspace_id);
    if (keyspace == NULL) {
        return;
    }
    Flotilla__V1__GetRequest get = FLOTILLA__V1__GET_REQUEST__INIT;
    get.keyspace = arena_string(&trial->arena, keyspace->name);
    get.key = slice_to_field(keepsake->key);
    SIM_REQUIRE(ask(trial, route_kv_get, &get.base) == REASON_OK, "a recovered key gets %s",
                reason_get_name(trial->reason));
    bool is_there = shows_write(trial, ((const Flotilla__V1__GetResponse *)trial->response)->item);

    get.consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
    get.tokens = (ProtobufCBinaryData *)&keepsake->encoded;
    get.n_tokens = 1;
    enum reason reason = ask(trial, route_kv_get, &get.base);
    keyspace = directory_get_keyspace(get_directory(trial), token->keyspace_id);
    bool is_listed = directory_get_group(get_directory(trial), token->group_id) != NULL;
    if (reason == REASON_OK) {
        bool is_own = kv_find_shard(keyspace, keepsake->key)->group->id == token->group_id;
        SIM_REQUIRE(
            (!is_own || is_entry_kept(trial)) &&
                shows_write(trial, ((const Flotilla__V1__GetResponse *)trial->response)->item),
            "the token of entry %" PRIu64 " of g%" PRIu64 " is honoured without its write",
            token->position.index, token->group_id);
    } else {
        bool may_refuse = is_listed ? !is_entry_kept(trial) || touches_break(keyspace, token, true)
                                    : touches_break(keyspace, token, false);
        SIM_REQUIRE(reason == REASON_LINEAGE_MISMATCH && may_refuse,
                    "the token of entry %" PRIu64 " of g%" PRIu64 " gets %s", token->position.index,
                    token->group_id, reason_get_name(reason));
    }
    count_verdict(trial, reason == REASON_OK);
    if (!is_there) {
        require_cursor_refused(trial, get.keyspace, keyspace->source);
    }
}

void keepsakes_check(struct sim *sim, struct sim_node *node)
{
    struct keepsakes *keepsakes = sim->keepsakes;
    keepsakes->is_being_checked = true;
    for (size_t i = 0; i < MIN(keepsakes->noted_count, COUNT_OF(keepsakes->items)); i++) {
        struct trial trial = {
            .sim = sim,
            .node = node,
            .keepsake = &keepsakes->items[i],
            .patience_ms = PATIENCE_TIMEOUTS * sim->scenario.tuning.timing.election_max_ms,
        };
        if (trial.keepsake->key.size > 0) {
            try_put(&trial);
        } else {
            try_proposal(&trial);
        }
        arena_free(&trial.arena);
    }
}
