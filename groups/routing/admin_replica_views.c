/* Translates what a replica reports into the public API. */
#include "groups/routing/admin_replica_views.h"

static Flotilla__V1__Role view_role(Flotilla__Peer__V1__Role role)
{
    switch (role) {
    case FLOTILLA__PEER__V1__ROLE__ROLE_FOLLOWER:
        return FLOTILLA__V1__ROLE__ROLE_FOLLOWER;
    case FLOTILLA__PEER__V1__ROLE__ROLE_PRE_CANDIDATE:
        return FLOTILLA__V1__ROLE__ROLE_PRE_CANDIDATE;
    case FLOTILLA__PEER__V1__ROLE__ROLE_CANDIDATE:
        return FLOTILLA__V1__ROLE__ROLE_CANDIDATE;
    case FLOTILLA__PEER__V1__ROLE__ROLE_LEADER:
        return FLOTILLA__V1__ROLE__ROLE_LEADER;
    default:
        return FLOTILLA__V1__ROLE__ROLE_UNSPECIFIED;
    }
}

static void view_followers(struct route_call *call, const Flotilla__Peer__V1__ReplicaStatus *status,
                           Flotilla__V1__Replica *view)
{
    view->followers = ARENA_ARRAY(call->arena, Flotilla__V1__FollowerProgress *, status->n_members);
    for (size_t i = 0; i < status->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        if (member->replica_id == status->replica_id) {
            continue;
        }
        Flotilla__V1__FollowerProgress *follower =
            message_create(&flotilla__v1__follower_progress__descriptor, call->arena);
        follower->node = admin_name_node(call, member->node_id);
        follower->match_index = member->match_index;
        follower->next_index = member->next_index;
        follower->probing = member->probing;
        follower->live = member->live;
        follower->caught_up = member->caught_up;
        follower->needs_snapshot = member->needs_snapshot;
        view->followers[view->n_followers++] = follower;
    }
}

Flotilla__V1__Replica *admin_view_replica(struct route_call *call, struct directory_member member,
                                          const Flotilla__Peer__V1__ReplicaStatus *status)
{
    Flotilla__V1__Replica *view = message_create(&flotilla__v1__replica__descriptor, call->arena);
    view->node = admin_name_node(call, member.node_id);
    view->id = member.replica_id;
    view->voter = member.voter;
    if (status == NULL) {
        return view;
    }
    view->reachable = true;
    view->role = view_role(status->role);
    view->quiet = status->quiet;
    view->marked = status->marked;
    view->suspended = status->suspended;
    view->term = status->term;
    view->leader = admin_name_node(call, status->leader_node_id);
    view->first_index = status->first_index;
    view->last_index = status->last_index;
    view->commit_index = status->commit_index;
    view->applied_index = status->applied_index;
    view->flushed_index = status->flushed_index;
    view->lineage = admin_view_lineage(call, (struct lineage){status->cluster_id, status->epoch});
    view->item_count = status->item_count;
    view->item_bytes = status->item_bytes;
    view->lease_read_count = status->lease_read_count;
    view->timing = admin_view_timing(call, raft_timing_from_message(status->timing));
    if (status->role == FLOTILLA__PEER__V1__ROLE__ROLE_LEADER) {
        view_followers(call, status, view);
    }
    return view;
}

Flotilla__V1__SnapshotProgress *admin_view_snapshot(struct route_call *call,
                                                    const Flotilla__Peer__V1__ReplicaStatus *leader,
                                                    uint64_t replica_id)
{
    for (size_t i = 0; leader != NULL && i < leader->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = leader->members[i];
        if (member->replica_id == replica_id && member->snapshot_total_bytes != 0) {
            Flotilla__V1__SnapshotProgress *view =
                message_create(&flotilla__v1__snapshot_progress__descriptor, call->arena);
            view->received_bytes = member->snapshot_sent_bytes;
            view->total_bytes = member->snapshot_total_bytes;
            return view;
        }
    }
    return NULL;
}
