/* What the two ends of a transfer have in common. */
#pragma once

#include "flotilla/peer/v1/snapshot.pb-c.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/snapshots/stream.h"

typedef Flotilla__Peer__V1__SnapshotMessage snapshot_message;
typedef Flotilla__Peer__V1__Verdict snapshot_verdict;

#define VERDICT(name) FLOTILLA__PEER__V1__VERDICT__VERDICT_##name
#define SNAPSHOT_BODY(name) FLOTILLA__PEER__V1__SNAPSHOT_MESSAGE__BODY_##name

static inline const struct snapshot_tuning *transfer_get_tuning(const struct host *host)
{
    return &host->tuning->snapshots;
}

/* Without news for this long, a transfer no longer keeps others waiting. */
uint64_t transfer_get_idle_ms(const struct host *host);

enum snapshot_class transfer_classify(const struct host *host, uint64_t decoded_bytes);
size_t transfer_count_places(const struct host *host, enum snapshot_class size_class);

/* Whether these bytes may go on the disk: a full one would stop the log, and so the node. */
bool transfer_has_room(const struct host *host, uint64_t bytes, uint64_t snapshot_bytes);

_Noreturn void transfer_stop_for_version(const struct replica *replica);

void transfer_post(struct host *host, const struct group *group, uint64_t node_id,
                   const snapshot_message *message);

/* Deletes the spool, after the jobs that are out and before any later one, and destroys `writer`,
 * which may be NULL. A closed host leaves the spool to its next start. */
void transfer_discard(struct host *host, struct spool_id spool, struct snapshot_writer *writer);
