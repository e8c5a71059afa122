/* Bounds, messages and clearing up. */
#include "groups/host/snapshots/transfer.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/message.h"

enum { IDLE_RESENDS = 6 };

uint64_t transfer_get_idle_ms(const struct host *host)
{
    return IDLE_RESENDS * transfer_get_tuning(host)->resend_ms;
}

enum snapshot_class transfer_classify(const struct host *host, uint64_t decoded_bytes)
{
    return decoded_bytes < transfer_get_tuning(host)->chunk_bytes ? SNAPSHOT_SMALL : SNAPSHOT_LARGE;
}

size_t transfer_count_places(const struct host *host, enum snapshot_class size_class)
{
    const struct snapshot_tuning *tuning = transfer_get_tuning(host);
    return size_class == SNAPSHOT_SMALL ? tuning->max_small_transfers : tuning->max_transfers;
}

/* A small snapshot gets through during an alarm, as a catalog's must. */
bool transfer_has_room(const struct host *host, uint64_t bytes, uint64_t snapshot_bytes)
{
    uint64_t free_bytes = host->platform->free_bytes(host->platform);
    uint64_t spare_bytes = MIN(snapshot_bytes, host->tuning->min_free_bytes);
    return free_bytes >= spare_bytes && free_bytes - spare_bytes >= bytes;
}

void transfer_stop_for_version(const struct replica *replica)
{
    fatal_stop(FATAL_VERSION,
               "group %" PRIu64 ": a snapshot for this node needs a later version; upgrade it",
               replica->log.group_id);
}

void transfer_post(struct host *host, const struct group *group, uint64_t node_id,
                   const snapshot_message *message)
{
    bool bulky =
        message->body_case == SNAPSHOT_BODY(OFFER) || message->body_case == SNAPSHOT_BODY(PIECE);
    buffer_clear(&host->encoding);
    message_append(&message->base, &host->encoding);
    Flotilla__Peer__V1__Envelope envelope = outbox_address_group(group);
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_SNAPSHOT;
    envelope.snapshot = slice_to_field(buffer_slice(&host->encoding));
    outbox_post(host, node_id, bulky ? PEER_LANE_BULK : PEER_LANE_CONTROL, &envelope);
}

struct discarding {
    struct job job;
    struct host *host;
    struct spool_id spool;
    struct snapshot_writer *writer;
};

static void run_discarding(struct job *job)
{
    struct discarding *discarding = CONTAINER_OF(job, struct discarding, job);
    struct spool_store *spools = discarding->host->options.spools;
    snapshot_writer_destroy(discarding->writer);
    if (!discarding->host->closed) {
        spools->ops->remove(spools, discarding->spool);
    }
}

static void finish_discarding(struct job *job)
{
    free(CONTAINER_OF(job, struct discarding, job));
}

void transfer_discard(struct host *host, struct spool_id spool, struct snapshot_writer *writer)
{
    if (host->closed) {
        snapshot_writer_destroy(writer);
        return;
    }
    struct discarding *discarding = ALLOC(struct discarding);
    *discarding = (struct discarding){{run_discarding, finish_discarding}, host, spool, writer};
    host_execute(host, JOB_LANE_SNAPSHOT, &discarding->job);
}
