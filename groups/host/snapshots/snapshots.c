/* The host's way into snapshots. */
#include "groups/host/snapshots/snapshots.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"

void snapshots_init(struct host *host)
{
    (void)host;
}

void snapshots_free(struct host *host)
{
    (void)host;
}

void snapshots_receive(struct host *host, const struct group *group, uint64_t from_node_id,
                       struct slice bytes)
{
    (void)host, (void)group, (void)from_node_id, (void)bytes;
}

void snapshots_review(struct replica *replica)
{
    struct raft_status status = raft_get_status(replica->raft);
    flushes_trim_log(replica, &status);
}

struct snapshot_progress snapshots_get_progress(const struct replica *replica,
                                                uint64_t member_replica_id)
{
    (void)replica, (void)member_replica_id;
    return (struct snapshot_progress){0};
}
