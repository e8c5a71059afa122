/* Translates the directory and replicas' reports into the public API. */
#include "groups/routing/admin_views.h"

#include "groups/routing/router_parts.h"

char *admin_name_node(const struct route_call *call, uint64_t node_id)
{
    const struct directory_node *node = directory_get_node(call->router->directory, node_id);
    return node != NULL ? (char *)node->name : "";
}

Flotilla__V1__Node *admin_view_node(struct route_call *call, const struct directory_node *node)
{
    Flotilla__V1__Node *view = message_create(&flotilla__v1__node__descriptor, call->arena);
    view->name = (char *)node->name;
    view->id = node->id;
    view->zone = (char *)node->zone;
    view->live = host_is_node_live(call->router->host, node->id);
    view->client_address = (char *)node->client_address;
    view->peer_address = (char *)node->peer_address;
    return view;
}

static Flotilla__V1__Retention *view_retention(struct route_call *call,
                                               struct directory_retention retention)
{
    Flotilla__V1__Retention *view =
        message_create(&flotilla__v1__retention__descriptor, call->arena);
    view->max_age_ms = retention.max_age_ms;
    view->max_bytes = retention.max_bytes;
    return view;
}

static Flotilla__V1__Lineage *view_lineage(struct route_call *call, struct lineage lineage)
{
    Flotilla__V1__Lineage *view = message_create(&flotilla__v1__lineage__descriptor, call->arena);
    view->cluster_id = lineage.cluster_id;
    view->epoch = lineage.epoch;
    return view;
}

Flotilla__V1__GroupKind admin_view_kind(Flotilla__Disk__V1__GroupKind kind)
{
    switch (kind) {
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_CATALOG:
        return FLOTILLA__V1__GROUP_KIND__GROUP_KIND_CATALOG;
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV:
        return FLOTILLA__V1__GROUP_KIND__GROUP_KIND_KV;
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG:
        return FLOTILLA__V1__GROUP_KIND__GROUP_KIND_LOG;
    default:
        return FLOTILLA__V1__GROUP_KIND__GROUP_KIND_UNSPECIFIED;
    }
}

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

static void view_members(struct route_call *call, const struct directory_group *group,
                         const Flotilla__Peer__V1__ReplicaStatus *status, Flotilla__V1__Group *view)
{
    size_t count = status != NULL ? status->n_members : group->member_count;
    view->voters = ARENA_ARRAY(call->arena, char *, count);
    view->learners = ARENA_ARRAY(call->arena, char *, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t node_id = status != NULL ? status->members[i]->node_id : group->members[i].node_id;
        bool voter = status != NULL ? status->members[i]->voter : group->members[i].voter;
        if (voter) {
            view->voters[view->n_voters++] = admin_name_node(call, node_id);
        } else {
            view->learners[view->n_learners++] = admin_name_node(call, node_id);
        }
    }
}

Flotilla__V1__Group *admin_view_group(struct route_call *call, const struct directory_group *group,
                                      const Flotilla__Peer__V1__ReplicaStatus *status)
{
    Flotilla__V1__Group *view = message_create(&flotilla__v1__group__descriptor, call->arena);
    view->name = (char *)group->name;
    view->id = group->id;
    view->kind = admin_view_kind(group->kind);
    view->policy = FLOTILLA__V1__POLICY__POLICY_DURABLE;
    view->lineage = view_lineage(call, group->lineage);
    view_members(call, group, status, view);

    const struct directory_keyspace *keyspace =
        directory_get_keyspace(call->router->directory, group->keyspace_id);
    if (keyspace != NULL) {
        view->keyspace = (char *)keyspace->name;
    }
    if (group->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG) {
        view->retention = view_retention(call, group->retention);
    }
    if (status != NULL) {
        if (host_is_node_live(call->router->host, status->leader_node_id)) {
            view->leader = admin_name_node(call, status->leader_node_id);
        }
        view->term = status->term;
        view->item_count = status->item_count;
        view->item_bytes = status->item_bytes;
    }
    return view;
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
    view->term = status->term;
    view->leader = admin_name_node(call, status->leader_node_id);
    view->first_index = status->first_index;
    view->last_index = status->last_index;
    view->commit_index = status->commit_index;
    view->applied_index = status->applied_index;
    view->lineage = view_lineage(call, (struct lineage){status->cluster_id, status->epoch});
    view->item_count = status->item_count;
    view->item_bytes = status->item_bytes;
    if (status->role == FLOTILLA__PEER__V1__ROLE__ROLE_LEADER) {
        view_followers(call, status, view);
    }
    return view;
}

Flotilla__V1__Keyspace *admin_view_keyspace(struct route_call *call,
                                            const struct directory_keyspace *keyspace)
{
    Flotilla__V1__Keyspace *view = message_create(&flotilla__v1__keyspace__descriptor, call->arena);
    view->name = (char *)keyspace->name;
    view->id = keyspace->id;
    view->hashed = keyspace->layout.hashed;
    view->no_split = keyspace->layout.no_split;
    view->unit_depth = keyspace->layout.unit_depth;
    view->shard_count = (uint32_t)keyspace->shard_count;
    view->replicas = keyspace->replicas;
    view->policy = FLOTILLA__V1__POLICY__POLICY_DURABLE;
    view->history = view_retention(call, keyspace->history);
    return view;
}
