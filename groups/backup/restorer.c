/* The stages of a restore, and which blocks of the file count. */
#include "groups/backup/restorer.h"

#include "groups/backup/loader.h"

/* Small entries do not hold up the groups that are in use beside them. */
enum { DEFAULT_COPY_BYTES = 480 * KIB };

enum stage { STAGING, LOADING, CHECKING_COPY, PREPARING, FINISHING, ABANDONING, ENDED };

struct staged {
    Flotilla__V1__MirrorHandle handle;
    bool replaces;
};

struct restorer {
    struct restorer_options options;
    enum stage stage;
    struct status failure;
    bool is_in_doubt;
    bool has_leftovers;
    const struct restore_target *current;

    struct staged *staged; /* One for each target. */
    size_t staged_count;
    size_t loaded_count; /* Counting the one that is being loaded. */
    size_t prepared_count;

    struct backup_decoder decoder;
    struct backup_outline outline;
    size_t passed_cut_count; /* Of those that were abandoned. */
    bool is_in_target;
    bool is_in_abandoned_cut;
    struct loader loader;
    struct status copy_failure; /* Of a copy of records that may have taken effect after all. */

    struct arena block_arena;
    struct arena call_arena;
};

struct restorer *restorer_create(const struct restorer_options *options)
{
    struct restorer *restorer = ALLOC(struct restorer);
    restorer->options = *options;
    if (options->max_copy_bytes == 0) {
        restorer->options.max_copy_bytes = DEFAULT_COPY_BYTES;
    }
    restorer->staged = alloc_zeroed(options->target_count, sizeof *restorer->staged);
    restorer->decoder.input = options->input;
    return restorer;
}

void restorer_destroy(struct restorer *restorer)
{
    loader_free(&restorer->loader);
    backup_decoder_free(&restorer->decoder);
    backup_outline_free(&restorer->outline);
    arena_free(&restorer->block_arena);
    arena_free(&restorer->call_arena);
    free(restorer->staged);
    free(restorer);
}

void restorer_give_up(struct restorer *restorer, const struct status *status)
{
    if (restorer->stage < ABANDONING) {
        restorer->failure = *status;
        restorer->stage = restorer->staged_count > 0 ? ABANDONING : ENDED;
    }
}

/* ---- The file ---- */

static void begin_source(struct restorer *restorer, uint64_t block_number)
{
    const struct restorer_options *options = &restorer->options;
    const struct restore_target *next = &options->targets[restorer->loaded_count];
    restorer->is_in_abandoned_cut = false;
    restorer->is_in_target =
        restorer->loaded_count < options->target_count && next->entry->block_number == block_number;
    if (restorer->is_in_target) {
        restorer->current = next;
        loader_free(&restorer->loader);
        restorer->loader =
            (struct loader){.handle = &restorer->staged[restorer->loaded_count++].handle,
                            .seals = next->entry->source->sealed,
                            .checkpoint_offset = next->entry->counts.checkpoint_offset,
                            .max_copy_bytes = options->max_copy_bytes};
    }
}

static void begin_cut(struct restorer *restorer, uint64_t block_number)
{
    const struct backup_outline *known = restorer->options.outline;
    restorer->is_in_abandoned_cut =
        restorer->passed_cut_count < known->abandoned_cuts.count &&
        known->abandoned_cuts.items[restorer->passed_cut_count] == block_number;
    restorer->passed_cut_count += restorer->is_in_abandoned_cut;
}

static void end_file(struct restorer *restorer)
{
    restorer->current = NULL;
    if (memcmp(restorer->decoder.sha256, restorer->options.sha256, SHA256_BYTES) == 0) {
        restorer->stage = PREPARING;
    } else {
        restorer_give_up(restorer,
                         &(struct status){REASON_INVALID_ARGUMENT,
                                          "the backup has changed since it was verified"});
    }
}

static void read_block(struct restorer *restorer)
{
    arena_reset(&restorer->block_arena);
    uint64_t number = restorer->outline.block_count;
    struct backup_rows rows;
    struct status status;
    const Flotilla__V1__BackupBlock *block =
        backup_read(&restorer->decoder, &restorer->outline, &rows, &restorer->block_arena, &status);
    if (block == NULL) {
        restorer_give_up(restorer, &status);
    } else if (block->body_case == BACKUP_BLOCK(TRAILER)) {
        end_file(restorer);
    } else if (block->body_case == BACKUP_BLOCK(SOURCE)) {
        begin_source(restorer, number);
    } else {
        if (block->body_case == BACKUP_BLOCK(CUT)) {
            begin_cut(restorer, number);
        }
        if (restorer->is_in_target && !restorer->is_in_abandoned_cut) {
            loader_take(&restorer->loader, block, &rows);
        }
    }
}

/* ---- Calls ---- */

static struct backup_call build_staging(struct restorer *restorer)
{
    const struct restorer_options *options = &restorer->options;
    struct arena *arena = &restorer->call_arena;
    Flotilla__V1__BeginRestoreRequest *request =
        message_create(&flotilla__v1__begin_restore_request__descriptor, arena);
    if (restorer->stage == CHECKING_COPY) {
        request->handle = restorer->loader.handle;
        return (struct backup_call){BACKUP_BEGIN_RESTORE, &request->base};
    }
    restorer->current = &options->targets[restorer->staged_count];
    Flotilla__V1__BackupSource *source = ARENA_NEW(arena, Flotilla__V1__BackupSource);
    *source = *restorer->current->entry->source;
    source->name = (char *)restorer->current->name;
    if (options->replicas != 0) {
        Flotilla__V1__BackupCreation *creation = ARENA_NEW(arena, Flotilla__V1__BackupCreation);
        *creation = *source->creation;
        source->replicas = creation->replicas = options->replicas;
        source->creation = creation;
    }
    source->policy = options->policy != 0 ? options->policy : source->policy;
    request->source = source;
    request->restore_id = options->restore_id;
    request->original_cluster_id = options->outline->header->cluster_id;
    request->in_place = options->in_place;
    return (struct backup_call){BACKUP_BEGIN_RESTORE, &request->base};
}

/* Backwards, so that keyspaces are last: their leases start to run when they are prepared. */
static struct backup_call build_preparation(struct restorer *restorer)
{
    const struct restorer_options *options = &restorer->options;
    size_t number = options->target_count - 1 - restorer->prepared_count;
    restorer->current = &options->targets[number];
    const struct backup_entry *entry = restorer->current->entry;
    Flotilla__V1__PrepareRestoreRequest *request =
        message_create(&flotilla__v1__prepare_restore_request__descriptor, &restorer->call_arena);
    request->handle = &restorer->staged[number].handle;
    request->revision = entry->counts.revision;
    request->writer_epoch = entry->counts.writer_epoch;
    request->seal = entry->source->sealed;
    return (struct backup_call){BACKUP_PREPARE_RESTORE, &request->base};
}

static struct backup_call build_finish(struct restorer *restorer)
{
    struct arena *arena = &restorer->call_arena;
    Flotilla__V1__FinishRestoreRequest *request =
        message_create(&flotilla__v1__finish_restore_request__descriptor, arena);
    request->sources =
        backup_make_ids(restorer->staged[0].handle.cluster_id, restorer->staged_count, arena);
    for (size_t i = 0; i < restorer->staged_count; i++) {
        const Flotilla__V1__MirrorHandle *handle = &restorer->staged[i].handle;
        backup_add_id(request->sources, handle->kind, handle->id);
    }
    request->abandon = restorer->stage == ABANDONING;
    return (struct backup_call){BACKUP_FINISH_RESTORE, &request->base};
}

bool restorer_next_call(struct restorer *restorer, struct backup_call *call)
{
    arena_reset(&restorer->call_arena);
    while (restorer->stage == LOADING) {
        if (loader_next_call(&restorer->loader, call, &restorer->call_arena)) {
            return true;
        }
        read_block(restorer);
    }
    if (restorer->stage == STAGING || restorer->stage == CHECKING_COPY) {
        *call = build_staging(restorer);
    } else if (restorer->stage == PREPARING) {
        *call = build_preparation(restorer);
    } else if (restorer->stage != ENDED) {
        *call = build_finish(restorer);
    }
    return restorer->stage != ENDED;
}

/* ---- Outcomes ---- */

static void take_staging(struct restorer *restorer,
                         const Flotilla__V1__BeginRestoreResponse *response)
{
    if (response->handle == NULL) {
        restorer_give_up(restorer, &(struct status){REASON_VERSION_UNSUPPORTED,
                                                    "the server's reply is incomplete"});
        return;
    }
    if (restorer->staged_count > 0 &&
        response->handle->cluster_id != restorer->staged[0].handle.cluster_id) {
        restorer_give_up(restorer, &(struct status){REASON_PRECONDITION_FAILED,
                                                    "the endpoints belong to different clusters"});
        return;
    }
    struct staged *staged = &restorer->staged[restorer->staged_count++];
    *staged = (struct staged){*response->handle, response->replaces};
    staged->handle.base.n_unknown_fields = 0;
    if (restorer->staged_count == restorer->options.target_count) {
        restorer->stage = LOADING;
    }
}

static void take_success(struct restorer *restorer, const void *response)
{
    switch (restorer->stage) {
    case STAGING:
        take_staging(restorer, response);
        break;
    case CHECKING_COPY:
        restorer->stage = LOADING;
        if (((const Flotilla__V1__BeginRestoreResponse *)response)->copy_count !=
            restorer->loader.copy_count) {
            restorer_give_up(restorer, &restorer->copy_failure);
        }
        break;
    case PREPARING:
        if (++restorer->prepared_count == restorer->options.target_count) {
            restorer->stage = FINISHING;
            restorer->current = NULL;
        }
        break;
    case FINISHING:
    case ABANDONING:
        restorer->stage = ENDED;
        break;
    default:
        break;
    }
}

void restorer_finish_call(struct restorer *restorer, const struct status *status,
                          const void *response)
{
    enum reason reason = status->reason;
    if (reason == REASON_OK) {
        take_success(restorer, response);
    } else if (restorer->stage == ABANDONING) {
        restorer->has_leftovers = true;
        restorer->stage = ENDED;
    } else if (restorer->stage == LOADING &&
               !backup_is_keyspace(restorer->current->entry->source) &&
               (reason == REASON_PRECONDITION_FAILED || reason == REASON_OUTCOME_UNKNOWN)) {
        /* A log refuses the repeat of a copy that it has taken. */
        restorer->copy_failure = *status;
        restorer->stage = CHECKING_COPY;
    } else if (restorer->stage > STAGING && reason == REASON_NOT_FOUND) {
        restorer_give_up(restorer,
                         &(struct status){reason, "what this restore had staged was deleted, or "
                                                  "another restore has taken its name over"});
    } else {
        restorer->is_in_doubt = restorer->stage == FINISHING && reason == REASON_OUTCOME_UNKNOWN;
        restorer_give_up(restorer, status);
    }
}

struct restorer_report restorer_report(const struct restorer *restorer)
{
    return (struct restorer_report){.status = &restorer->failure,
                                    .is_in_doubt = restorer->is_in_doubt,
                                    .has_leftovers = restorer->has_leftovers,
                                    .current = restorer->current,
                                    .read_bytes = restorer->decoder.size};
}

bool restorer_has_replaced(const struct restorer *restorer, size_t number)
{
    return restorer->staged[number].replaces;
}
