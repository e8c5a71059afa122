/* UpdateMirror. Each call sets the labels, takes at most one step towards the original's
 * boundaries, and once there is none left, seals. With nothing to do it writes nothing. */
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/etcd/auth_routes.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "groups/routing/mirror/mirror_target.h"
#include "groups/routing/reshaper.h"

typedef Flotilla__Disk__V1__CatalogCommand__ChangeSource ChangeSource;

struct update {
    struct mirror_target target;
    const Flotilla__V1__UpdateMirrorRequest *request;
    bool unfinished;
};

static void answer(const struct update *update)
{
    Flotilla__V1__UpdateMirrorResponse response = FLOTILLA__V1__UPDATE_MIRROR_RESPONSE__INIT;
    response.unfinished = update->unfinished;
    route_succeed(update->target.call, &response.base);
}

static void take_last_change(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                             struct position position)
{
    (void)result;
    (void)position;
    answer(context);
}

static void take_seal(void *context, const struct status *status)
{
    const struct update *update = context;
    if (status_is_ok(status)) {
        answer(update);
    } else {
        route_fail(update->target.call, status);
    }
}

/* ---- Boundaries ---- */

static void propose_boundary(struct update *update, const struct directory_shard *shard, bool fixed)
{
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_BOUNDARY;
    command.set_boundary = message_create(
        &flotilla__disk__v1__catalog_command__set_boundary__descriptor, update->target.call->arena);
    command.set_boundary->group_id = shard->group->id;
    command.set_boundary->range_start = slice_to_field(shard->range_start);
    command.set_boundary->fixed = fixed;
    catalog_call_submit(update->target.call, &command, take_last_change, update);
}

static void propose_split(struct update *update, const struct directory_shard *shard,
                          ProtobufCBinaryData at)
{
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_BEGIN_SPLIT;
    command.begin_split = message_create(
        &flotilla__disk__v1__catalog_command__begin_split__descriptor, update->target.call->arena);
    command.begin_split->group_id = shard->group->id;
    command.begin_split->at = at;
    command.begin_split->range_start = slice_to_field(shard->range_start);
    command.begin_split->range_end = slice_to_field(shard->range_end);
    command.begin_split->fixed = true;
    catalog_call_submit(update->target.call, &command, take_last_change, update);
}

static bool can_reshape(const struct update *update, const struct directory_group *group)
{
    struct status refusal;
    return group->reshaping.role == DIRECTORY_AT_REST && group->plan_reached &&
           reshaper_check_disk_space(update->target.call->router, group, &refusal);
}

/* Returns whether it has taken the call over. A shard is split at the middle one of the boundaries
 * that it lacks, so that no key is handed over more than a few times. */
static bool step_towards_boundaries(struct update *update,
                                    const struct directory_keyspace *keyspace)
{
    const Flotilla__V1__ShardIndex *wanted = update->request->shards;
    size_t next = 0;
    for (size_t i = 0; i < keyspace->shard_count; i++) {
        const struct directory_shard *shard = &keyspace->shards[i];
        bool is_wanted =
            next < wanted->n_boundaries &&
            slice_equal(slice_from_field(wanted->boundaries[next]), shard->range_start);
        next += is_wanted;
        size_t first = next;
        while (next < wanted->n_boundaries &&
               (shard->range_end.size == 0 ||
                slice_compare(slice_from_field(wanted->boundaries[next]), shard->range_end) < 0)) {
            next++;
        }
        bool is_misfixed = i > 0 && is_wanted != shard->start_fixed;
        if (!is_misfixed && next == first) {
            continue;
        }
        update->unfinished = true;
        if (!can_reshape(update, shard->group)) {
            continue;
        }
        if (is_misfixed) {
            propose_boundary(update, shard, is_wanted);
        } else {
            propose_split(update, shard, wanted->boundaries[(first + next) / 2]);
        }
        return true;
    }
    return false;
}

static void update_shape(struct update *update)
{
    const struct mirror_target *target = &update->target;
    const Flotilla__Disk__V1__CatalogSource *source = mirror_get_source(target);
    if (source == NULL) {
        return;
    }
    if (source->seal == FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED && target->is_keyspace &&
        step_towards_boundaries(update, mirror_get_keyspace(target))) {
        return;
    }
    if (update->unfinished || !update->request->seal) {
        answer(update);
        return;
    }
    source_seal(target->call->router,
                &(struct seal_order){.source = mirror_get_source_id(target),
                                     .copier = update->request->handle->copier,
                                     .arena = target->call->arena,
                                     .deadline_ms = target->call->deadline_ms,
                                     .on_end = take_seal,
                                     .context = update});
}

/* ---- Labels and metadata, and a tenant's users ---- */

static void take_users(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                       struct position position)
{
    (void)result;
    (void)position;
    update_shape(context);
}

static void update_users(struct update *update)
{
    if (update->request->etcd_auth != NULL && update->target.is_keyspace) {
        etcd_auth_copy(update->target.call, update->target.id, update->request->etcd_auth,
                       take_users, update);
    } else {
        update_shape(update);
    }
}

static void take_labels(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    update_users(context);
}

void route_mirror_update(struct route_call *call)
{
    const Flotilla__V1__UpdateMirrorRequest *request = (const void *)call->request;
    struct update *update = ARENA_NEW(call->arena, struct update);
    update->request = request;
    const Flotilla__Disk__V1__CatalogSource *original =
        mirror_read_original(call, request->original);
    if (original == NULL || !mirror_find_opened(call, request->handle, &update->target) ||
        !route_require_current_catalog(call)) {
        return;
    }
    const Flotilla__Disk__V1__CatalogSource *source = mirror_get_source(&update->target);
    if (update->target.is_keyspace != (request->shards != NULL) ||
        !catalog_check_same_original(source, original, "", &(struct status){0})) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "pass the handshake of the mirror's own original, and only for a keyspace "
                     "its shards");
    } else if (original->original_revision <= source->original_revision) {
        update_users(update);
    } else {
        ChangeSource change = FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SOURCE__INIT;
        change.copied = change.clears_labels = change.sets_metadata = true;
        change.original_revision = original->original_revision;
        change.labels = original->labels;
        change.n_labels = original->n_labels;
        change.metadata = original->metadata;
        mirror_change_source(&update->target, &change, take_labels, update);
    }
}
