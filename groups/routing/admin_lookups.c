/* Turns names into the directory's records, and refuses a call whose preconditions fail. */
#include "groups/routing/admin_lookups.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/router_parts.h"

static bool check_number(struct route_call *call, const char *what, uint64_t actual,
                         uint64_t expected)
{
    if (expected != 0 && expected != actual) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "%s is %" PRIu64 ", not %" PRIu64 "; look at it again", what, actual,
                     expected);
        return false;
    }
    return true;
}

bool admin_check_cluster(struct route_call *call, uint64_t expected_id)
{
    if (expected_id != 0 && expected_id != call->router->cluster_id) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "this is cluster %016" PRIx64 ", not %016" PRIx64 "; check the endpoints",
                     call->router->cluster_id, expected_id);
        return false;
    }
    return true;
}

bool admin_check_group(struct route_call *call, const struct directory_group *group,
                       struct group_expectation expected)
{
    const Flotilla__V1__Lineage *lineage = expected.lineage;
    if (lineage != NULL &&
        !lineage_equal(group->lineage, (struct lineage){lineage->cluster_id, lineage->epoch})) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "the group of that name has another lineage; look at it again");
        return false;
    }
    return check_number(call, "the group's generation", group->plan.generation,
                        expected.generation);
}

Flotilla__Disk__V1__GroupPrecondition *admin_make_precondition(struct route_call *call,
                                                               struct group_expectation expected)
{
    Flotilla__Disk__V1__GroupPrecondition *precondition =
        message_create(&flotilla__disk__v1__group_precondition__descriptor, call->arena);
    precondition->plan_generation = expected.generation;
    if (expected.lineage != NULL) {
        precondition->lineage =
            message_create(&flotilla__disk__v1__lineage__descriptor, call->arena);
        precondition->lineage->cluster_id = expected.lineage->cluster_id;
        precondition->lineage->epoch = expected.lineage->epoch;
    }
    return precondition;
}

const struct directory_group *admin_find_group(struct route_call *call, const char *name,
                                               struct group_expectation expected)
{
    const struct directory_group *group = route_find_group(call, name);
    bool found = group != NULL && route_require_current_catalog(call) &&
                 admin_check_group(call, group, expected);
    return found ? group : NULL;
}

const struct directory_keyspace *admin_find_keyspace(struct route_call *call, const char *name,
                                                     uint64_t expected_id)
{
    const struct directory_keyspace *keyspace = route_find_keyspace(call, name);
    bool found = keyspace != NULL && route_require_current_catalog(call) &&
                 check_number(call, "the keyspace's id", keyspace->id, expected_id);
    return found ? keyspace : NULL;
}

const struct directory_node *admin_find_node(struct route_call *call, const char *name,
                                             uint64_t expected_id)
{
    struct status status;
    if (!catalog_check_name("node", name, &status)) {
        route_fail(call, &status);
        return NULL;
    }
    if (!route_require_current_catalog(call)) {
        return NULL;
    }
    const struct directory_node *node = directory_find_slot(route_get_directory(call), name);
    if (node == NULL) {
        route_refuse(call, REASON_NOT_FOUND,
                     "there is no node '%s'; list the nodes to see their names", name);
        return NULL;
    }
    return check_number(call, "the node's id", node->id, expected_id) ? node : NULL;
}

const struct directory_node *admin_find_named_node(struct route_call *call, const char *field,
                                                   const char *name)
{
    const struct directory_node *node = directory_find_slot(route_get_directory(call), name);
    if (node == NULL && route_require_current_catalog(call)) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "%s names no node of this cluster; list the nodes to see their names", field);
    }
    return node;
}

bool admin_find_node_ids(struct route_call *call, const char *field, char *const *names,
                         size_t count, uint64_t **ids)
{
    if (count > LIMIT_NODES) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "%s names more nodes than there are", field);
        return false;
    }
    *ids = ARENA_ARRAY(call->arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        char place[32];
        (void)snprintf(place, sizeof place, "%s[%zu]", field, i);
        const struct directory_node *node = admin_find_named_node(call, place, names[i]);
        if (node == NULL) {
            return false;
        }
        (*ids)[i] = node->id;
    }
    return true;
}
