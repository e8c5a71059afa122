/* The cut is a call on the state worker, and every other step a job in the snapshot lane. */
#include "groups/host/snapshots/source.h"

struct source {
    struct replica *replica;
    source_handler *handler; /* NULL once dropped. */
    void *context;
    struct spool_id spool;
    bool busy;
    bool reads_log;

    /* The step's, while one is out. */
    struct state_call call;
    struct job job;
    struct engine_cursor *cut; /* Until the writer has it. */
    struct raft_base position;
    uint32_t payload_version;
    uint64_t floor_index;
    struct snapshot_writer *writer;
    uint64_t piece_offset;
    size_t piece_size;
    struct buffer piece;
    enum source_event event;
};

static void release_log(struct source *source)
{
    if (source->reads_log) {
        source->reads_log = false;
        source->replica->log_readers--;
        replica_stir(source->replica);
    }
}

static void destroy(struct source *source)
{
    release_log(source);
    if (source->cut != NULL) {
        source->cut->engine->ops->close_cursor(source->cut);
    }
    transfer_discard(source->replica->host, source->spool, source->writer);
    buffer_free(&source->piece);
    free(source);
}

void source_drop(struct source *source)
{
    source->handler = NULL;
    if (!source->busy) {
        destroy(source);
    }
}

/* False if nothing is to follow. */
static bool end_step(struct source *source)
{
    struct host *host = source->replica->host;
    source->busy = false;
    if (source->handler == NULL) {
        destroy(source);
        return false;
    }
    host_read_clock(host);
    return !host->closed;
}

static void finish_job(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, job);
    if (!end_step(source)) {
        return;
    }
    if (source->event != SOURCE_GREW) {
        release_log(source);
    }
    source->handler(source->context, source->event);
}

static void start_job(struct source *source, void (*run)(struct job *job))
{
    source->busy = true;
    source->job = (struct job){run, finish_job};
    host_execute(source->replica->host, JOB_LANE_SNAPSHOT, &source->job);
}

static void run_growing(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, job);
    const struct host *host = source->replica->host;
    struct spool_store *spools = host->options.spools;
    if (host->closed) {
        return;
    }
    struct buffer chunk = {0};
    bool more =
        snapshot_writer_next(source->writer, transfer_get_tuning(host)->chunk_bytes, &chunk);
    source->event = more ? SOURCE_GREW : SOURCE_MADE;
    if (!spools->ops->append(spools, source->spool, buffer_slice(&chunk))) {
        source->event = SOURCE_FAILED;
    }
    buffer_free(&chunk);
}

void source_grow(struct source *source)
{
    start_job(source, run_growing);
}

static void run_reading(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, job);
    struct spool_store *spools = source->replica->host->options.spools;
    spools->ops->read(spools, source->spool, source->piece_offset, source->piece_size,
                      &source->piece);
    source->event = source->piece.size == source->piece_size ? SOURCE_READ : SOURCE_FAILED;
}

void source_read(struct source *source, uint64_t offset, size_t size)
{
    source->piece_offset = offset;
    source->piece_size = size;
    start_job(source, run_reading);
}

static void run_cut(struct state_call *call, struct state_worker *worker)
{
    (void)worker;
    struct source *source = CONTAINER_OF(call, struct source, call);
    struct applier *applier = &source->replica->applier;
    source->cut = applier_cut(applier);
    source->position = applier->applied;
    source->payload_version = applier->payload_version;
    source->floor_index =
        MIN(applier->applied.index + 1, applier->type->summarize(applier->machine).retained_index);
}

static void create_writer(struct source *source)
{
    const struct replica *replica = source->replica;
    struct arena arena = {0};
    Flotilla__Disk__V1__Lineage lineage = FLOTILLA__DISK__V1__LINEAGE__INIT;
    lineage.cluster_id = replica->group->lineage.cluster_id;
    lineage.epoch = replica->group->lineage.epoch;
    Flotilla__Disk__V1__SnapshotHeader header = FLOTILLA__DISK__V1__SNAPSHOT_HEADER__INIT;
    header.version = SNAPSHOT_VERSION;
    /* The group may have heard of a new version before this node's catalog has. */
    header.payload_version = MAX(replica->host->cluster_version, source->payload_version);
    header.group_id = replica->group->id;
    header.lineage = &lineage;
    header.position = replica_describe_base(replica, &source->position, &arena);
    header.term = raft_get_status(replica->raft).term;
    header.copied_from_replica_id =
        replica->copied_from_id != 0 ? replica->copied_from_id : replica->id;
    header.floor_index = source->floor_index;
    source->writer = snapshot_writer_create(&header, source->cut, replica->host->options.log_store,
                                            replica->log);
    source->cut = NULL;
    arena_free(&arena);
}

static void finish_cut(struct state_call *call)
{
    struct source *source = CONTAINER_OF(call, struct source, call);
    if (!end_step(source)) {
        return;
    }
    if (source->replica->raft == NULL) {
        source->handler(source->context, SOURCE_FAILED);
        return;
    }
    create_writer(source);
    if (source->floor_index > source->position.index) {
        release_log(source);
    }
    source_grow(source);
}

struct source *source_create(struct replica *replica, source_handler *handler, void *context)
{
    struct platform *platform = replica->host->platform;
    struct source *source = ALLOC(struct source);
    *source = (struct source){
        .replica = replica,
        .handler = handler,
        .context = context,
        .spool = {replica->group->id, false, platform->random(platform)},
        .busy = true,
        .reads_log = true,
        .call = {run_cut, finish_cut},
    };
    replica->log_readers++;
    state_queue_call(replica->host, &source->call);
    return source;
}

const snapshot_manifest *source_get_manifest(const struct source *source)
{
    return snapshot_writer_get_manifest(source->writer);
}

struct buffer source_take_piece(struct source *source)
{
    struct buffer piece = source->piece;
    source->piece = (struct buffer){0};
    return piece;
}
