/* Translates the directory's groups and keyspaces into the public API. */
#include "groups/routing/admin_group_views.h"

#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/selector_routes.h"

Flotilla__V1__Alarm *admin_view_damage_alarm(struct route_call *call,
                                             const struct directory_group *group)
{
    const Flotilla__Disk__V1__CatalogDamage *damage = group->damage;
    if (damage == NULL) {
        return NULL;
    }
    Flotilla__V1__Alarm *view = admin_view_alarm(call, damage->alarm_id);
    view->kind = FLOTILLA__V1__ALARM_KIND__ALARM_KIND_DAMAGED;
    view->subject_case = FLOTILLA__V1__ALARM__SUBJECT_GROUP;
    view->group = (char *)group->name;
    view->repair = (Flotilla__V1__Repair)damage->repair;
    view->n_damaged_nodes = damage->n_node_ids;
    view->damaged_nodes = ARENA_ARRAY(call->arena, char *, damage->n_node_ids);
    for (size_t i = 0; i < damage->n_node_ids; i++) {
        view->damaged_nodes[i] = admin_name_node(call, damage->node_ids[i]);
    }
    return view;
}

Flotilla__V1__Alarm *admin_view_group_alarm(struct route_call *call,
                                            const struct directory_group *group)
{
    if (group->alarm_id == 0 && !group->oversized) {
        return NULL;
    }
    Flotilla__V1__Alarm *view = admin_view_alarm(call, group->alarm_id);
    if (group->alarm_id == 0) {
        view->kind = FLOTILLA__V1__ALARM_KIND__ALARM_KIND_OVERSIZED;
    }
    view->subject_case = FLOTILLA__V1__ALARM__SUBJECT_GROUP;
    view->group = (char *)group->name;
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
        [DIRECTORY_FITTING] = FLOTILLA__V1__RESHAPING__RESHAPING_UNSPECIFIED,
    };
    view->reshaping = roles[group->reshaping.role];
    view->reshaping_with = admin_name_group(call, group->reshaping.other_group_id);
    view->oversized = group->oversized;
    if (group->keeper_group_id != 0) {
        view->reshaping = FLOTILLA__V1__RESHAPING__RESHAPING_MERGED;
        view->reshaping_with = admin_name_group(call, group->keeper_group_id);
    }
}

static Flotilla__V1__Policy view_policy(Flotilla__Disk__V1__Policy policy)
{
    return policy == FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED
               ? FLOTILLA__V1__POLICY__POLICY_REPLICATED
               : FLOTILLA__V1__POLICY__POLICY_DURABLE;
}

static void view_predecessors(struct route_call *call, const struct directory_group *group,
                              Flotilla__V1__Group *view)
{
    view->n_predecessors = group->known_recovery_count;
    view->predecessors =
        ARENA_ARRAY(call->arena, Flotilla__V1__Predecessor *, view->n_predecessors);
    for (size_t i = 0; i < view->n_predecessors; i++) {
        const Flotilla__Disk__V1__Recovery *step = group->recoveries[i];
        Flotilla__V1__Predecessor *shown =
            message_create(&flotilla__v1__predecessor__descriptor, call->arena);
        shown->lineage = admin_view_lineage(
            call, (struct lineage){step->predecessor->cluster_id, step->predecessor->epoch});
        shown->kept_index = step->kept_index;
        shown->committed_index = step->committed_index;
        view->predecessors[i] = shown;
    }
}

Flotilla__V1__Group *admin_view_group(struct route_call *call, const struct directory_group *group,
                                      const Flotilla__Peer__V1__ReplicaStatus *status)
{
    Flotilla__V1__Group *view = message_create(&flotilla__v1__group__descriptor, call->arena);
    view->name = (char *)group->name;
    view->id = group->id;
    view->kind = admin_view_kind(group->kind);
    view->policy = view_policy(group->policy);
    view->lineage = admin_view_lineage(call, group->lineage);
    view_predecessors(call, group, view);
    view_members(call, group, view);
    view->generation = group->plan.generation;
    view->plan = group->plan_reached ? NULL : view_plan(call, &group->plan);
    view->timing = admin_view_timing(call, group->timing);
    view->quota_bytes = group->plan.quota_bytes;
    view->alarm = group->alarm_id != 0 ? admin_view_group_alarm(call, group) : NULL;
    view->damage = admin_view_damage_alarm(call, group);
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
        view->request_rate = status->request_rate;
        view->fenced = status->fenced;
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
    view->policy = view_policy(keyspace->policy);
    view->history = view_retention(call, keyspace->history);
    view->etcd = keyspace->spec->etcd;
    view->selectors = selectors_view(call, keyspace->selectors, false);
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
    view->last_backup_time_ms = source->last_backup_ms;
    view->labels = ARENA_ARRAY(call->arena, Flotilla__V1__Label *, source->n_labels);
    view->n_labels = source->n_labels;
    for (size_t i = 0; i < source->n_labels; i++) {
        view->labels[i] = message_create(&flotilla__v1__label__descriptor, call->arena);
        view->labels[i]->name = source->labels[i]->name;
        view->labels[i]->value = source->labels[i]->value;
    }
    return view;
}
