/* Translates the directory and replicas' reports into the public API. */
#include "groups/routing/admin_views.h"

#include <stdio.h>
#include <stdlib.h>

#include "groups/routing/router_parts.h"

char *admin_name_node(const struct route_call *call, uint64_t node_id)
{
    const struct directory_node *node = directory_get_node(call->router->directory, node_id);
    return node != NULL ? (char *)node->name : "";
}

char *admin_name_group(const struct route_call *call, uint64_t group_id)
{
    const struct directory_group *group = directory_get_group(call->router->directory, group_id);
    return group != NULL ? (char *)group->name : "";
}

uint32_t admin_get_payload_version(const struct route_call *call, const struct directory_node *node)
{
    const struct host *host = call->router->host;
    uint32_t heard = host_get_node_report(host, node->id).payload_version;
    return heard != 0 && host_is_node_live(host, node->id)
               ? heard
               : node->record->abilities->payload_version;
}

uint64_t admin_get_disk_alarm_id(const struct route_call *call, uint64_t node_id)
{
    const struct host *host = call->router->host;
    return host_is_node_live(host, node_id) ? host_get_node_report(host, node_id).alarm_id : 0;
}

char *admin_view_hex(struct route_call *call, ProtobufCBinaryData bytes)
{
    char *text = ARENA_ARRAY(call->arena, char, 2 * bytes.len + 1);
    for (size_t i = 0; i < bytes.len; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", bytes.data[i]);
    }
    return text;
}

Flotilla__V1__Timing *admin_view_timing(struct route_call *call, struct raft_timing timing)
{
    Flotilla__V1__Timing *view = message_create(&flotilla__v1__timing__descriptor, call->arena);
    view->generation = timing.generation;
    view->heartbeat_ms = timing.heartbeat_ms;
    view->election_min_ms = timing.election_min_ms;
    view->election_max_ms = timing.election_max_ms;
    view->max_drift_ppm = timing.max_drift_ppm;
    return view;
}

static Flotilla__V1__Alarm *view_alarm(struct route_call *call, uint64_t id)
{
    Flotilla__V1__Alarm *view = message_create(&flotilla__v1__alarm__descriptor, call->arena);
    view->id = id;
    view->kind = FLOTILLA__V1__ALARM_KIND__ALARM_KIND_NO_SPACE;
    return view;
}

Flotilla__V1__Alarm *admin_view_node_alarm(struct route_call *call,
                                           const struct directory_node *node)
{
    uint64_t id = admin_get_disk_alarm_id(call, node->id);
    if (id == 0) {
        return NULL;
    }
    Flotilla__V1__Alarm *view = view_alarm(call, id);
    view->subject_case = FLOTILLA__V1__ALARM__SUBJECT_NODE;
    view->node = (char *)node->name;
    return view;
}

Flotilla__V1__Alarm *admin_view_group_alarm(struct route_call *call,
                                            const struct directory_group *group)
{
    if (group->alarm_id == 0 && !group->oversized) {
        return NULL;
    }
    Flotilla__V1__Alarm *view = view_alarm(call, group->alarm_id);
    if (group->alarm_id == 0) {
        view->kind = FLOTILLA__V1__ALARM_KIND__ALARM_KIND_OVERSIZED;
    }
    view->subject_case = FLOTILLA__V1__ALARM__SUBJECT_GROUP;
    view->group = (char *)group->name;
    return view;
}

static Flotilla__V1__NodeState view_node_state(Flotilla__Disk__V1__NodeState state)
{
    switch (state) {
    case FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_LEAVING:
        return FLOTILLA__V1__NODE_STATE__NODE_STATE_LEAVING;
    case FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED:
        return FLOTILLA__V1__NODE_STATE__NODE_STATE_RETIRED;
    default:
        return FLOTILLA__V1__NODE_STATE__NODE_STATE_ACTIVE;
    }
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

    const Flotilla__Disk__V1__CatalogNode *record = node->record;
    view->state = view_node_state(record->state);
    view->denied = record->denied;
    view->reopened = record->slot_reopened;
    view->draining = record->draining;
    view->n_pins = record->n_pins;
    view->pins = ARENA_ARRAY(call->arena, char *, record->n_pins);
    for (size_t i = 0; i < record->n_pins; i++) {
        view->pins[i] = admin_view_hex(call, record->pins[i]);
    }
    view->version = record->abilities->release;
    view->protocol_version = record->abilities->protocol_version;
    view->payload_version = admin_get_payload_version(call, node);
    view->max_snapshot_bytes = record->abilities->max_snapshot_bytes;
    view->alarm = admin_view_node_alarm(call, node);
    if (view->live) {
        struct node_report report = host_get_node_report(call->router->host, node->id);
        view->free_bytes = report.free_bytes;
        view->stopping = report.stopping;
    }
    return view;
}

static int compare_node_id(const void *id, const void *node)
{
    uint64_t a = *(const uint64_t *)id;
    uint64_t b = (*(Flotilla__V1__Node *const *)node)->id;
    return (a > b) - (a < b);
}

static void count_replica(Flotilla__V1__Node **nodes, size_t count, uint64_t node_id)
{
    Flotilla__V1__Node **node = (Flotilla__V1__Node **)bsearch(
        &node_id, (const void *)nodes, count, sizeof(Flotilla__V1__Node *), compare_node_id);
    if (node != NULL) {
        (*node)->replica_count++;
    }
}

void admin_count_replicas(const struct route_call *call, Flotilla__V1__Node **nodes, size_t count)
{
    const struct directory *directory = call->router->directory;
    for (const struct directory_group *group = directory_next_group(directory, ""); group != NULL;
         group = directory_next_group(directory, group->name)) {
        if (group->id == CATALOG_GROUP_ID) {
            continue;
        }
        for (size_t i = 0; i < group->plan.member_count; i++) {
            count_replica(nodes, count, group->plan.members[i].node_id);
        }
        for (size_t i = 0; group->moving && i < group->member_count; i++) {
            if (directory_find_planned_member(group, group->members[i].node_id) == NULL) {
                count_replica(nodes, count, group->members[i].node_id);
            }
        }
    }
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
                         Flotilla__V1__Group *view)
{
    view->voters = ARENA_ARRAY(call->arena, char *, group->member_count);
    view->learners = ARENA_ARRAY(call->arena, char *, group->member_count);
    for (size_t i = 0; i < group->member_count; i++) {
        char *name = admin_name_node(call, group->members[i].node_id);
        if (group->members[i].voter) {
            view->voters[view->n_voters++] = name;
        } else {
            view->learners[view->n_learners++] = name;
        }
    }
}

static Flotilla__V1__GroupPlan *view_plan(struct route_call *call,
                                          const struct directory_plan *plan)
{
    Flotilla__V1__GroupPlan *view =
        message_create(&flotilla__v1__group_plan__descriptor, call->arena);
    view->voters = ARENA_ARRAY(call->arena, char *, plan->member_count);
    view->learners = ARENA_ARRAY(call->arena, char *, plan->member_count);
    for (size_t i = 0; i < plan->member_count; i++) {
        char *name = admin_name_node(call, plan->members[i].node_id);
        if (plan->members[i].voter) {
            view->voters[view->n_voters++] = name;
        } else {
            view->learners[view->n_learners++] = name;
        }
    }
    view->timing = admin_view_timing(call, plan->timing);
    return view;
}

static Flotilla__V1__Placement *view_placement(struct route_call *call,
                                               const struct directory_plan *plan)
{
    Flotilla__V1__Placement *view =
        message_create(&flotilla__v1__placement__descriptor, call->arena);
    view->replicas = plan->replicas;
    view->leader_zone = (char *)plan->leader_zone;
    view->manual = plan->manual;
    return view;
}

static void view_reshaping(const struct route_call *call, const struct directory_group *group,
                           Flotilla__V1__Group *view)
{
    static const Flotilla__V1__Reshaping roles[] = {
        [DIRECTORY_AT_REST] = FLOTILLA__V1__RESHAPING__RESHAPING_UNSPECIFIED,
        [DIRECTORY_SPLITTING] = FLOTILLA__V1__RESHAPING__RESHAPING_SPLITTING,
        [DIRECTORY_DONATING] = FLOTILLA__V1__RESHAPING__RESHAPING_MERGING,
        [DIRECTORY_KEEPING] = FLOTILLA__V1__RESHAPING__RESHAPING_ABSORBING,
    };
    view->reshaping = roles[group->reshaping.role];
    view->reshaping_with = admin_name_group(call, group->reshaping.other_group_id);
    view->oversized = group->oversized;
    if (group->keeper_group_id != 0) {
        view->reshaping = FLOTILLA__V1__RESHAPING__RESHAPING_MERGED;
        view->reshaping_with = admin_name_group(call, group->keeper_group_id);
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
    view_members(call, group, view);
    view->generation = group->plan.generation;
    view->plan = group->plan_reached ? NULL : view_plan(call, &group->plan);
    view->timing = admin_view_timing(call, group->timing);
    view->quota_bytes = group->plan.quota_bytes;
    view->alarm = group->alarm_id != 0 ? admin_view_group_alarm(call, group) : NULL;
    view->placement = view_placement(call, &group->plan);
    view_reshaping(call, group, view);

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

Flotilla__V1__Shard *admin_view_shard(struct route_call *call, const struct directory_shard *shard,
                                      const Flotilla__Peer__V1__ReplicaStatus *status)
{
    Flotilla__V1__Shard *view = message_create(&flotilla__v1__shard__descriptor, call->arena);
    view->group = admin_view_group(call, shard->group, status);
    view->range_start = slice_to_field(shard->range_start);
    view->range_end = slice_to_field(shard->range_end);
    view->start_fixed = shard->start_fixed;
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
    view->term = status->term;
    view->leader = admin_name_node(call, status->leader_node_id);
    view->first_index = status->first_index;
    view->last_index = status->last_index;
    view->commit_index = status->commit_index;
    view->applied_index = status->applied_index;
    view->lineage = view_lineage(call, (struct lineage){status->cluster_id, status->epoch});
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
    const struct directory_group *catalog =
        directory_get_group(call->router->directory, CATALOG_GROUP_ID);
    /* The catalog plans a replica on every node. */
    view->replicas = (uint32_t)MIN(keyspace->replicas, catalog->plan.member_count);
    view->leader_zone = (char *)keyspace->leader_zone;
    view->policy = FLOTILLA__V1__POLICY__POLICY_DURABLE;
    view->history = view_retention(call, keyspace->history);
    return view;
}

Flotilla__V1__Source *admin_view_source(struct route_call *call,
                                        const Flotilla__Disk__V1__CatalogSource *source)
{
    static const Flotilla__V1__SourceState states[] = {
        [FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED] =
            FLOTILLA__V1__SOURCE_STATE__SOURCE_STATE_OPEN,
        [FLOTILLA__DISK__V1__SEAL__SEAL_BEGUN] = FLOTILLA__V1__SOURCE_STATE__SOURCE_STATE_SEALING,
        [FLOTILLA__DISK__V1__SEAL__SEAL_COMPLETE] = FLOTILLA__V1__SOURCE_STATE__SOURCE_STATE_SEALED,
    };
    if (source == NULL) {
        return NULL;
    }
    Flotilla__V1__Source *view = message_create(&flotilla__v1__source__descriptor, call->arena);
    view->identity = source->identity;
    view->anchor_time_ms = source->anchor_time_ms;
    view->metadata = source->metadata;
    view->state = states[source->seal];
    view->mirror = source->mirror;
    view->labels = ARENA_ARRAY(call->arena, Flotilla__V1__Label *, source->n_labels);
    view->n_labels = source->n_labels;
    for (size_t i = 0; i < source->n_labels; i++) {
        view->labels[i] = message_create(&flotilla__v1__label__descriptor, call->arena);
        view->labels[i]->name = source->labels[i]->name;
        view->labels[i]->value = source->labels[i]->value;
    }
    return view;
}
