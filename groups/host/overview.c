/* Reads the cores' statuses. */
#include "groups/host/overview.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"

static struct replica_overview describe(const struct replica *replica)
{
    struct replica_overview overview = {.group_id = replica->group->id,
                                        .item_count = replica->applied.summary.item_count,
                                        .item_bytes = replica->applied.summary.item_bytes,
                                        .running = replica->raft != NULL};
    if (!overview.running) {
        return overview;
    }
    struct raft_status status = raft_get_status(replica->raft);
    overview.quiet = status.quiet;
    overview.leading = status.role == RAFT_LEADER;
    overview.knows_leader =
        status.leader_node_id != 0 && host_is_node_live(replica->host, status.leader_node_id);
    for (size_t i = 0; overview.leading && i < status.member_count; i++) {
        struct raft_member_status known = raft_get_member(replica->raft, i);
        bool is_self = known.member.replica_id == replica->id;
        overview.voter_count += known.member.voter;
        overview.live_voter_count += known.member.voter && (is_self || known.live);
        overview.lagging_count += !is_self && known.live && !known.caught_up;
    }
    return overview;
}

void host_visit_replicas(const struct host *host,
                         void (*visit)(void *context, const struct replica_overview *overview),
                         void *context)
{
    for (const struct group *group = host->groups; group != NULL; group = group->hh.next) {
        if (group->replica != NULL && !group->replica->being_removed) {
            struct replica_overview overview = describe(group->replica);
            visit(context, &overview);
        }
    }
}

struct host_overview host_get_overview(const struct host *host)
{
    return (struct host_overview){.led_term_count = host->led_term_count,
                                  .unsynced_bytes = host->log_writes.unsynced_bytes,
                                  .unapplied_bytes = host->state_queue.entry_bytes,
                                  .free_bytes =
                                      host_get_node_report(host, host->options.node_id).free_bytes,
                                  .stuck = host->stuck};
}
