/* Stages, prepares and finishes restores. What a restore replaces is only read until the catalog
 * removes it, so it goes on taking writes, and a restore that fails leaves it as it was. */
#include "groups/backup/staging.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/leap.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/backup/backup_sources.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/mirror/mirror_log.h"
#include "groups/routing/mirror/mirror_shards.h"
#include "groups/routing/router_parts.h"

#define ACTION(name) FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_##name

enum { RESTORE_COPIER = 1 }; /* Another restore stages another mirror. */

struct restoring {
    struct mirror_target staged;
    struct mirror_target replaced; /* Its id is zero if there is none. */
    bool in_place;
    Flotilla__Disk__V1__CatalogCommand__StageRestore *stage;
};

/* NULL means that the call was taken over. */
static struct restoring *find_staged(struct route_call *call,
                                     const Flotilla__V1__MirrorHandle *handle)
{
    if (handle == NULL || handle->cluster_id == 0 || handle->copier != RESTORE_COPIER) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "pass the handle that BeginRestore gave");
        return NULL;
    }
    if (!mirror_check_kind(call, handle->kind) || !admin_check_cluster(call, handle->cluster_id) ||
        !route_require_current_catalog(call)) {
        return NULL;
    }
    struct restoring *restoring = ARENA_NEW(call->arena, struct restoring);
    restoring->staged =
        (struct mirror_target){call, handle->kind == MIRROR_KIND(KEYSPACE), handle->id};
    const struct directory *directory = route_get_directory(call);
    const Flotilla__Disk__V1__CatalogSource *source =
        source_find(directory, mirror_get_source_id(&restoring->staged));
    if (source == NULL || source->staged == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "nothing is staged under that handle");
        return NULL;
    }
    restoring->in_place = source->staged->in_place;
    restoring->replaced = restoring->staged;
    restoring->replaced.id = source->staged->replaced_id;
    if (source_find(directory, mirror_get_source_id(&restoring->replaced)) == NULL) {
        restoring->replaced.id = 0;
    }
    return restoring;
}

static void read_replaced_shards(struct restoring *restoring, mirror_shards_handler *handler)
{
    mirror_shards_tell(&restoring->replaced, KV_CONTROL(DESCRIBE), 0, handler, restoring);
}

/* False if the call was refused. */
static bool check_replaceable(const struct restoring *restoring, uint64_t replaced_revision)
{
    if (!restoring->in_place && replaced_revision > 1) {
        route_refuse(restoring->staged.call, REASON_ALREADY_EXISTS,
                     "keyspace 'default' has been written to; restore it under another name, or "
                     "in place");
        return false;
    }
    return true;
}

/* ---- BeginRestore ---- */

static void answer_begin(const struct restoring *restoring, uint64_t copy_count)
{
    struct route_call *call = restoring->staged.call;
    Flotilla__V1__MirrorHandle handle = FLOTILLA__V1__MIRROR_HANDLE__INIT;
    handle.cluster_id = route_get_cluster_id(call);
    handle.kind = restoring->staged.is_keyspace ? MIRROR_KIND(KEYSPACE) : MIRROR_KIND(LOG);
    handle.id = restoring->staged.id;
    handle.copier = RESTORE_COPIER;
    Flotilla__V1__BeginRestoreResponse response = FLOTILLA__V1__BEGIN_RESTORE_RESPONSE__INIT;
    response.handle = &handle;
    response.copy_count = copy_count;
    response.replaces = restoring->replaced.id != 0;
    route_succeed(call, &response.base);
}

static void take_copy_count(void *context, const Flotilla__Disk__V1__LogAnswer *answer,
                            struct mirror_note note)
{
    (void)note;
    answer_begin(context, answer->copy_count);
}

static void take_staging(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                         struct position position)
{
    (void)position;
    struct restoring *restoring = context;
    restoring->staged.id = result->id;
    answer_begin(restoring, 0);
}

static void propose_staging(struct restoring *restoring)
{
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(STAGE_RESTORE);
    command.stage_restore = restoring->stage;
    catalog_call_submit(restoring->staged.call, &command, take_staging, restoring);
}

static void stage_over_shards(void *context, const struct mirror_tally *tally)
{
    if (check_replaceable(context, tally->revision)) {
        propose_staging(context);
    }
}

static void stage_over_log(void *context, const Flotilla__Disk__V1__LogAnswer *answer,
                           struct mirror_note note)
{
    (void)answer;
    (void)note;
    propose_staging(context);
}

static void stage_source(struct route_call *call, const Flotilla__V1__BeginRestoreRequest *request)
{
    struct status status;
    Flotilla__Disk__V1__CatalogCommand__StageRestore *stage =
        backup_plan_staging(request->source, request->restore_id, call->arena, &status);
    if (stage == NULL) {
        route_fail(call, &status);
        return;
    }
    bool is_keyspace = stage->keyspace != NULL;
    bool is_default = is_keyspace && strcmp(stage->name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0;
    if (is_default && request->source->sealed) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "the default keyspace cannot be sealed; restore it under another name");
        return;
    }
    if (!route_require_current_catalog(call)) {
        return;
    }
    stage->staged->in_place = request->in_place;
    if (stage->etcd_accounts != NULL) {
        stage->etcd_accounts->token_key = etcd_token_draw_key(call->router, call->arena);
    }
    if (request->original_cluster_id == route_get_cluster_id(call)) {
        stage->staged->original_id = request->source->id;
    }
    uint64_t holder_id =
        backup_find_subject(route_get_directory(call), is_keyspace, stage->name).id;
    struct restoring *restoring = ARENA_NEW(call->arena, struct restoring);
    *restoring = (struct restoring){
        {call, is_keyspace, 0}, {call, is_keyspace, holder_id}, request->in_place, stage};
    /* The preparation must read it too. If it has no quorum, that had better show now. */
    if (holder_id == 0 || !(request->in_place || is_default)) {
        propose_staging(restoring);
    } else if (is_keyspace) {
        read_replaced_shards(restoring, stage_over_shards);
    } else {
        mirror_log_read(&restoring->replaced, stage_over_log, restoring);
    }
}

void route_restore_begin(struct route_call *call)
{
    const Flotilla__V1__BeginRestoreRequest *request = (const void *)call->request;
    if (request->handle == NULL) {
        stage_source(call, request);
        return;
    }
    struct restoring *restoring = find_staged(call, request->handle);
    if (restoring != NULL && restoring->staged.is_keyspace) {
        answer_begin(restoring, 0);
    } else if (restoring != NULL) {
        mirror_log_read(&restoring->staged, take_copy_count, restoring);
    }
}

/* ---- RestoreLeases ---- */

static void answer_leases(void *context, const struct mirror_tally *tally)
{
    (void)tally;
    Flotilla__V1__RestoreLeasesResponse response = FLOTILLA__V1__RESTORE_LEASES_RESPONSE__INIT;
    route_succeed(context, &response.base);
}

void route_restore_leases(struct route_call *call)
{
    const Flotilla__V1__RestoreLeasesRequest *request = (const void *)call->request;
    struct restoring *restoring = find_staged(call, request->handle);
    if (restoring == NULL) {
        return;
    }
    if (!restoring->staged.is_keyspace || !mirror_range_is_sound(request->range) ||
        request->leases == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "leases are restored to a keyspace, with their cut's range");
        return;
    }
    KvCargo *cargo = KV_NEW(call->arena, cargo);
    cargo->n_leases = request->leases->n_leases;
    cargo->leases = ARENA_ARRAY(call->arena, KvCargoLease *, cargo->n_leases);
    for (size_t i = 0; i < cargo->n_leases; i++) {
        cargo->leases[i] = KV_NEW(call->arena, cargo__lease);
        cargo->leases[i]->unit = request->leases->leases[i]->unit;
        cargo->leases[i]->id = request->leases->leases[i]->id;
        cargo->leases[i]->ttl_ms = request->leases->leases[i]->ttl_ms;
        cargo->leases[i]->holder = request->leases->leases[i]->holder;
    }
    KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.range_start = request->range->start;
    control.range_end = request->range->end;
    control.copier = RESTORE_COPIER;
    control.action_case = KV_CONTROL(ADD_LEASES);
    control.add_leases = cargo;
    mirror_shards_control(&restoring->staged, &control, answer_leases, call);
}

/* ---- PrepareRestore: seal, read what is replaced, promote, and tell the catalog. The seal is
 * first, because keys would expire between a promotion and a seal. ---- */

static const Flotilla__V1__PrepareRestoreRequest *get_preparation(const struct restoring *restoring)
{
    return (const void *)restoring->staged.call->request;
}

/* The original went on after its backup, and what is replaced goes on after it has been read. */
static uint64_t leap(const struct restoring *restoring, uint64_t backed_up, uint64_t replaced)
{
    struct platform *platform = restoring->staged.call->router->platform;
    return leap_past(MAX(backed_up, replaced), platform->wall_ms(platform));
}

static void answer_prepare(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                           struct position position)
{
    (void)result;
    (void)position;
    Flotilla__V1__PrepareRestoreResponse response = FLOTILLA__V1__PREPARE_RESTORE_RESPONSE__INIT;
    route_succeed(context, &response.base);
}

static void record_promotion(const struct restoring *restoring)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeSource change =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SOURCE__INIT;
    change.promotes = true;
    mirror_change_source(&restoring->staged, &change, answer_prepare, restoring->staged.call);
}

static void take_shard_promotions(void *context, const struct mirror_tally *tally)
{
    (void)tally;
    record_promotion(context);
}

static void promote_shards(void *context, const struct mirror_tally *replaced)
{
    struct restoring *restoring = context;
    if (!check_replaceable(restoring, replaced->revision)) {
        return;
    }
    KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.action_case = KV_CONTROL(PROMOTE);
    control.promote = KV_NEW(restoring->staged.call->arena, control__promote);
    control.promote->revision =
        leap(restoring, get_preparation(restoring)->revision, replaced->revision);
    mirror_shards_control(&restoring->staged, &control, take_shard_promotions, restoring);
}

static void take_log_promotion(void *context, const struct log_effect *effect)
{
    const struct restoring *restoring = context;
    if (effect != NULL) {
        record_promotion(restoring);
    } else {
        route_refuse(restoring->staged.call, REASON_PRECONDITION_FAILED,
                     "the group's records have not all been restored");
    }
}

/* Every writer of a log that is replaced must claim again, and so learns where it now ends. */
static void promote_log(void *context, const Flotilla__Disk__V1__LogAnswer *replaced,
                        struct mirror_note note)
{
    (void)note;
    struct restoring *restoring = context;
    uint64_t epoch = get_preparation(restoring)->writer_epoch;
    uint64_t replaced_epoch = replaced != NULL ? replaced->writer_epoch : 0;
    uint64_t floor = leap(restoring, epoch, replaced_epoch);
    bool fences = replaced != NULL && MAX(epoch, replaced_epoch) != 0;
    mirror_log_write(&restoring->staged,
                     &(struct log_operation){.kind = LOG_PROMOTE,
                                             .offset = floor,
                                             .writer_epoch = fences ? floor : epoch},
                     take_log_promotion, restoring);
}

static void promote(void *context, const struct status *sealing)
{
    struct restoring *restoring = context;
    bool replaces = restoring->replaced.id != 0;
    if (!status_is_ok(sealing)) {
        route_fail(restoring->staged.call, sealing);
    } else if (restoring->staged.is_keyspace && replaces) {
        read_replaced_shards(restoring, promote_shards);
    } else if (restoring->staged.is_keyspace) {
        promote_shards(restoring, &(struct mirror_tally){0});
    } else if (replaces) {
        mirror_log_read(&restoring->replaced, promote_log, restoring);
    } else {
        promote_log(restoring, NULL, (struct mirror_note){0});
    }
}

void route_restore_prepare(struct route_call *call)
{
    const Flotilla__V1__PrepareRestoreRequest *request = (const void *)call->request;
    struct restoring *restoring = find_staged(call, request->handle);
    if (restoring == NULL) {
        return;
    }
    if (MAX(request->revision, request->writer_epoch) > KV_MAX_COPIED_REVISION) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the revision or the writer epoch is too high");
    } else if (request->seal) {
        source_seal(call->router,
                    &(struct seal_order){.source = mirror_get_source_id(&restoring->staged),
                                         .copier = RESTORE_COPIER,
                                         .arena = call->arena,
                                         .deadline_ms = call->deadline_ms,
                                         .on_end = promote,
                                         .context = restoring});
    } else {
        promote(restoring, &(struct status){0});
    }
}

/* ---- FinishRestore ---- */

static void answer_finish(const struct survey *applied)
{
    Flotilla__V1__FinishRestoreResponse response = FLOTILLA__V1__FINISH_RESTORE_RESPONSE__INIT;
    route_succeed(applied->context, &response.base);
}

/* So that no live node goes on serving what was replaced. */
static void take_finish(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    survey_await_catalog(context, position, answer_finish, context);
}

void route_restore_finish(struct route_call *call)
{
    const Flotilla__V1__FinishRestoreRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = request->abandon ? ACTION(ABANDON_RESTORE) : ACTION(FINISH_RESTORE);
    command.finish_restore = backup_read_ids(call, request->sources); /* They share their place. */
    if (command.finish_restore != NULL) {
        catalog_call_submit(call, &command, take_finish, call);
    }
}
