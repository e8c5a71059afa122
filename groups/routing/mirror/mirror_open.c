/* OpenMirror:
 *
 *   1. Make the mirror, or have the catalog check that it is one of this original and lineage.
 *   2. Read what it stores, and check its copier. So far nobody is disturbed.
 *   3. Claim it. Each shard of a keyspace takes the copier's number. A log's count of copies is
 *      first raised, which stops even a busy copier, and its note then takes the number.
 *
 * A copier's number is a generation in the upper half, and its own id in the lower. */
#include <endian.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/mirror/mirror_log.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "groups/routing/mirror/mirror_shards.h"

enum { LINEAGE_BYTES = 16 };

struct opening {
    struct mirror_target target;
    const Flotilla__V1__OpenMirrorRequest *request;
    uint64_t copier;
    bool has_interrupted; /* The log's copier. */
    Flotilla__V1__OpenMirrorResponse response;
};

/* False if the call was refused. */
static bool admit(struct opening *opening, struct mirror_note note, bool promoted)
{
    struct route_call *call = opening->target.call;
    const Flotilla__V1__OpenMirrorRequest *request = opening->request;
    bool is_own = (uint32_t)note.copier == request->copier_id;
    if (promoted) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "the mirror has been promoted, and takes no more copies");
        return false;
    }
    if (!is_own && request->handle != NULL) {
        route_refuse(call, REASON_PRECONDITION_FAILED, "another copier has taken the mirror over");
        return false;
    }
    opening->copier = is_own ? note.copier : ((note.copier >> 32) + 1) << 32 | request->copier_id;
    opening->response.progress = note.progress;
    return true;
}

static void answer(struct opening *opening)
{
    Flotilla__V1__MirrorHandle handle = FLOTILLA__V1__MIRROR_HANDLE__INIT;
    handle.cluster_id = route_get_cluster_id(opening->target.call);
    handle.kind = opening->request->original->kind;
    handle.id = opening->target.id;
    handle.copier = opening->copier;
    Flotilla__V1__OpenMirrorResponse response = opening->response;
    response.handle = &handle;
    route_succeed(opening->target.call, &response.base);
}

/* ---- A log ---- */

static mirror_log_reader take_log_state;

static void take_log_claim(void *context, const struct log_effect *effect)
{
    struct opening *opening = context;
    if (effect == NULL) {
        opening->has_interrupted = false;
        mirror_log_read(&opening->target, take_log_state, opening);
        return;
    }
    opening->response.copy_count++;
    answer(opening);
}

static void take_interruption(void *context, const struct log_effect *effect)
{
    (void)effect;
    struct opening *opening = context;
    opening->has_interrupted = true;
    mirror_log_read(&opening->target, take_log_state, opening);
}

static void take_log_state(void *context, const Flotilla__Disk__V1__LogAnswer *state,
                           struct mirror_note note)
{
    struct opening *opening = context;
    struct arena *arena = opening->target.call->arena;
    if (!admit(opening, note, !state->read_only)) {
        return;
    }
    opening->response.extent = mirror_log_view_extent(state, arena);
    opening->response.copy_count = state->copy_count;
    struct log_operation copy = {.kind = LOG_COPY};
    if (note.copier != 0 && note.copier != opening->copier && !opening->has_interrupted) {
        copy.forced = true;
        mirror_log_write(&opening->target, &copy, take_interruption, opening);
        return;
    }
    /* Even if the mirror is its own: a copy that it has given up on must not arrive later. */
    note.copier = opening->copier;
    copy.whole = note.progress->whole;
    copy.offset = state->copy_count;
    copy.data = mirror_note_encode(note, arena);
    mirror_log_write(&opening->target, &copy, take_log_claim, opening);
}

/* ---- A keyspace ---- */

static bool admit_to_shards(struct opening *opening, const struct mirror_tally *tally)
{
    struct slice stored = tally->note != NULL ? slice_from_field(tally->note->data) : SLICE_EMPTY;
    struct mirror_note note;
    if (!mirror_note_decode(opening->target.call, stored, &note)) {
        return false;
    }
    note.copier = tally->copier;
    opening->response.loading = tally->loading;
    return admit(opening, note, tally->promoted);
}

static void take_shard_claims(void *context, const struct mirror_tally *tally)
{
    if (admit_to_shards(context, tally)) {
        answer(context);
    }
}

static void take_shard_states(void *context, const struct mirror_tally *tally)
{
    struct opening *opening = context;
    if (admit_to_shards(opening, tally)) {
        mirror_shards_tell(&opening->target, KV_CONTROL(CLAIM), opening->copier, take_shard_claims,
                           opening);
    }
}

/* ---- Finding or making it ---- */

static void read_mirror(struct opening *opening)
{
    if (opening->target.is_keyspace) {
        mirror_shards_tell(&opening->target, KV_CONTROL(DESCRIBE), 0, take_shard_states, opening);
    } else {
        mirror_log_read(&opening->target, take_log_state, opening);
    }
}

static void take_spread(const struct survey *applied)
{
    read_mirror(applied->context);
}

static void take_creation(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                          struct position position)
{
    struct opening *opening = context;
    opening->target.id = result->id;
    survey_await_catalog(opening->target.call, position, take_spread, opening);
}

/* How many shards a hashed keyspace with these boundaries can have been made with. */
static uint32_t count_even_shards(const Flotilla__V1__ShardIndex *shards)
{
    uint64_t count = shards->n_boundaries + 1;
    for (size_t i = 0; i < shards->n_boundaries; i++) {
        uint64_t even = htobe64((UINT64_MAX / count + 1) * (i + 1));
        if (!slice_equal(slice_from_field(shards->boundaries[i]), slice_make(&even, sizeof even))) {
            return 1;
        }
    }
    return count <= CATALOG_MAX_SHARDS ? (uint32_t)count : 1;
}

/* If it cannot start with the original's boundaries, it gets them by splits. */
static Flotilla__Disk__V1__KeyspaceSpec *plan_keyspace(const Flotilla__V1__ShardIndex *shards,
                                                       Flotilla__Disk__V1__Retention *history,
                                                       struct arena *arena)
{
    Flotilla__Disk__V1__KeyspaceSpec *spec =
        message_create(&flotilla__disk__v1__keyspace_spec__descriptor, arena);
    spec->layout = message_create(&flotilla__disk__v1__key_layout__descriptor, arena);
    spec->layout->hashed = shards->hashed;
    spec->layout->no_split = shards->no_split;
    spec->layout->unit_depth = shards->unit_depth;
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec->history = history;
    if (shards->hashed) {
        spec->hashed_shards = count_even_shards(shards);
        return spec;
    }
    spec->split_at = shards->boundaries;
    spec->n_split_at = shards->n_boundaries;
    struct status status;
    if (!catalog_check_keyspace_spec(spec, &status)) {
        spec->n_split_at = 0;
    }
    return spec;
}

static void create_mirror(struct opening *opening, Flotilla__Disk__V1__CatalogSource *original)
{
    const Flotilla__V1__OpenMirrorRequest *request = opening->request;
    struct route_call *call = opening->target.call;
    Flotilla__Disk__V1__Retention retention = FLOTILLA__DISK__V1__RETENTION__INIT;
    if (request->retention != NULL) {
        retention.max_age_ms = request->retention->max_age_ms;
        retention.max_bytes = request->retention->max_bytes;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    if (opening->target.is_keyspace) {
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_KEYSPACE;
        command.create_keyspace = message_create(
            &flotilla__disk__v1__catalog_command__create_keyspace__descriptor, call->arena);
        command.create_keyspace->name = request->name;
        command.create_keyspace->original = original;
        command.create_keyspace->spec = plan_keyspace(request->shards, &retention, call->arena);
        command.create_keyspace->spec->etcd = request->etcd;
    } else {
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_GROUP;
        command.create_group = message_create(
            &flotilla__disk__v1__catalog_command__create_group__descriptor, call->arena);
        command.create_group->name = request->name;
        command.create_group->original = original;
        command.create_group->spec =
            message_create(&flotilla__disk__v1__group_spec__descriptor, call->arena);
        command.create_group->spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
        command.create_group->spec->retention = &retention;
    }
    catalog_call_submit(call, &command, take_creation, opening);
}

/* Zero if the name is free. */
static uint64_t find_id(const struct opening *opening)
{
    const struct directory *directory = route_get_directory(opening->target.call);
    if (opening->target.is_keyspace) {
        const struct directory_keyspace *keyspace =
            directory_find_keyspace(directory, opening->request->name);
        return keyspace != NULL ? keyspace->id : 0;
    }
    const struct directory_group *group = directory_find_group(directory, opening->request->name);
    return group != NULL && group->source != NULL ? group->id : 0;
}

static void open_existing(struct opening *opening,
                          const Flotilla__Disk__V1__CatalogSource *original)
{
    const Flotilla__Disk__V1__CatalogSource *source = mirror_get_source(&opening->target);
    if (source == NULL) {
        return;
    }
    struct status status;
    if (catalog_check_same_original(source, original, opening->request->name, &status)) {
        read_mirror(opening);
    } else {
        route_fail(opening->target.call, &status);
    }
}

static bool check_request(const Flotilla__V1__OpenMirrorRequest *request, struct status *status)
{
    bool is_keyspace = request->original->kind == MIRROR_KIND(KEYSPACE);
    if (request->copier_id == 0 || request->original->lineage.len != LINEAGE_BYTES ||
        is_keyspace != (request->shards != NULL) ||
        (request->handle != NULL && request->handle->kind != request->original->kind)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "pass a copier's id, the original's whole handshake, and only for a "
                           "keyspace its shards");
    }
    return catalog_check_name(is_keyspace ? "keyspace" : "group", request->name, status);
}

void route_mirror_open(struct route_call *call)
{
    const Flotilla__V1__OpenMirrorRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogSource *original = mirror_read_original(call, request->original);
    if (original == NULL || !mirror_check_kind(call, request->original->kind)) {
        return;
    }
    struct status status;
    if (!check_request(request, &status)) {
        route_fail(call, &status);
        return;
    }
    struct opening *opening = ARENA_NEW(call->arena, struct opening);
    *opening = (struct opening){.target = {call, request->shards != NULL, 0},
                                .request = request,
                                .response = FLOTILLA__V1__OPEN_MIRROR_RESPONSE__INIT};
    if (request->handle != NULL) {
        if (mirror_find_opened(call, request->handle, &opening->target)) {
            open_existing(opening, original);
        }
    } else if (route_require_current_catalog(call)) {
        opening->target.id = find_id(opening);
        if (opening->target.id != 0) {
            open_existing(opening, original);
        } else {
            create_mirror(opening, original);
        }
    }
}
