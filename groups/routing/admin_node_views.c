/* Joins a node's record in the directory with its last heartbeat. */
#include "groups/routing/admin_node_views.h"

#include <stdlib.h>

#include "groups/placement/planner.h"
#include "groups/routing/access/access.h"
#include "groups/routing/router_parts.h"

uint32_t admin_get_payload_version(const struct route_call *call, const struct directory_node *node)
{
    const struct host *host = call->router->host;
    struct node_report report = host_get_node_report(host, node->id);
    return node_report_was_heard(report) && host_is_node_live(host, node->id)
               ? report.payload_version
               : node->record->abilities->payload_version;
}

uint64_t admin_get_disk_alarm_id(const struct route_call *call, uint64_t node_id)
{
    const struct host *host = call->router->host;
    return host_is_node_live(host, node_id) ? host_get_node_report(host, node_id).alarm_id : 0;
}

Flotilla__V1__Alarm *admin_view_node_alarm(struct route_call *call,
                                           const struct directory_node *node)
{
    uint64_t id = admin_get_disk_alarm_id(call, node->id);
    if (id == 0) {
        return NULL;
    }
    Flotilla__V1__Alarm *view = admin_view_alarm(call, id);
    view->subject_case = FLOTILLA__V1__ALARM__SUBJECT_NODE;
    view->node = (char *)node->name;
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

static bool is_planned_voter(const struct directory_group *group, uint64_t node_id)
{
    const struct directory_planned_member *member = directory_find_planned_member(group, node_id);
    return member != NULL && member->voter;
}

/* The planner hands it to another node, or else drops it if the catalog has votes to spare. */
static bool is_catalog_vote_leaving(const struct directory *directory,
                                    const struct directory_node *node)
{
    const struct directory_group *catalog = directory_get_group(directory, CATALOG_GROUP_ID);
    if (!node->record->draining || catalog == NULL) {
        return false;
    }
    if (!is_planned_voter(catalog, node->id)) {
        const struct directory_member *member = directory_find_member(catalog, node->id);
        return member != NULL && member->voter;
    }
    size_t staying_count = 0;
    for (const struct directory_node *other = directory_next_node(directory, 0); other != NULL;
         other = directory_next_node(directory, other->id)) {
        if (other->record->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE ||
            other->record->draining || other->record->denied) {
            continue;
        }
        if (!is_planned_voter(catalog, other->id)) {
            return true;
        }
        staying_count++;
    }
    return !catalog->plan.manual && staying_count >= PLANNER_MIN_CATALOG_VOTERS;
}

Flotilla__V1__Node *admin_view_node(struct route_call *call, const struct directory_node *node)
{
    Flotilla__V1__Node *view = message_create(&flotilla__v1__node__descriptor, call->arena);
    view->name = (char *)node->name;
    view->id = node->id;
    view->zone = (char *)node->zone;
    view->live = host_is_node_live(call->router->host, node->id);
    view->client_address = (char *)node->client_address;
    if (access_may(call->router, call->caller, RIGHT_ADMIN, ACCESS_CLUSTER)) {
        view->peer_address = (char *)node->peer_address;
    }

    const Flotilla__Disk__V1__CatalogNode *record = node->record;
    view->state = view_node_state(record->state);
    view->denied = record->denied;
    view->reopened = record->slot_reopened;
    view->draining = record->draining;
    view->catalog_vote_leaving = is_catalog_vote_leaving(call->router->directory, node);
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
