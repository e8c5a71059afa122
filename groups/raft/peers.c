/* The rows that a replica keeps: one for each member, and a few for replicas that are none.
 *
 * A log that is behind knows neither its leader nor the candidates that need its vote, and may not
 * know its own replica. Such strangers are followed and answered, and count in no majority. */
#include "groups/raft/replica.h"

/* Rows beyond the members', this replica's and its leader's among them. */
enum { MAX_STRANGERS = 8 };

static bool is_same(const struct raft_member *one, const struct raft_member *other)
{
    return one->replica_id == other->replica_id && one->node_id == other->node_id;
}

struct raft_peer *raft_peers_find(const struct raft *raft, const struct raft_member *who)
{
    RAFT_FOREACH_PEER (peer, raft) {
        if (is_same(&peer->member, who)) {
            return peer;
        }
    }
    return NULL;
}

static struct raft_peer *create_peer(const struct raft_member *who)
{
    struct raft_peer *peer = ALLOC(struct raft_peer);
    peer->member = *who;
    return peer;
}

static void destroy_peer(struct raft_peer *peer)
{
    raft_window_free(&peer->progress.window);
    free(peer);
}

static bool is_needed(const struct raft *raft, const struct raft_peer *peer)
{
    return peer == raft->self || peer == raft->leader;
}

/* At worst it loses an answer, and asks again. */
static void forget_oldest_stranger(struct raft *raft)
{
    size_t position = raft->member_count;
    while (is_needed(raft, raft->peers[position])) {
        position++;
    }
    destroy_peer(raft->peers[position]);
    memmove(raft->peers + position, raft->peers + position + 1,
            (--raft->peer_count - position) * sizeof(struct raft_peer *));
}

struct raft_peer *raft_peers_add_stranger(struct raft *raft, const struct raft_member *who)
{
    if (raft->peer_count - raft->member_count == MAX_STRANGERS) {
        forget_oldest_stranger(raft);
    }
    raft->peers = alloc_resize(raft->peers, raft->peer_count + 1, sizeof(struct raft_peer *));
    raft->peers[raft->peer_count] = create_peer(who);
    return raft->peers[raft->peer_count++];
}

static struct raft_peer *seat(struct raft *raft, const struct raft_member *member)
{
    bool is_self = member->replica_id == raft->self->member.replica_id;
    struct raft_peer *peer = is_self ? raft->self : raft_peers_find(raft, member);
    if (peer == NULL) {
        peer = create_peer(member);
    }
    if (!peer->is_member) {
        peer->is_member = true;
        peer->silent = false;
        raft->held_by_all_index = 0;
        if (raft->role == RAFT_LEADER) {
            raft_progress_rewind(&peer->progress, raft->log.last_index, false);
        }
    }
    peer->member = *member;
    return peer;
}

void raft_peers_follow_config(struct raft *raft)
{
    const struct raft_config *config = raft->config;
    /* With room for this replica and its leader. */
    struct raft_peer **peers = alloc_zeroed(config->member_count + 2, sizeof(struct raft_peer *));
    size_t count = 0;
    for (; count < config->member_count; count++) {
        peers[count] = seat(raft, &config->members[count]);
    }
    RAFT_FOREACH_PEER (peer, raft) {
        const struct raft_member *member =
            raft_config_find_replica(config, peer->member.replica_id);
        if (member != NULL && is_same(member, &peer->member)) {
            continue;
        }
        if (is_needed(raft, peer)) {
            peer->is_member = false;
            peer->member.voter = false;
            peers[count++] = peer;
        } else {
            raft_reads_forget_reader(raft, peer);
            destroy_peer(peer);
        }
    }
    free(raft->peers);
    raft->peers = peers;
    raft->peer_count = count;
    raft->member_count = config->member_count;
}

void raft_peers_free(struct raft *raft)
{
    RAFT_FOREACH_PEER (peer, raft) {
        destroy_peer(peer);
    }
    free(raft->peers);
}
