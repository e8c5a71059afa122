/* Finds what an Admin request names, and checks its preconditions. NULL or false means that the
 * call was taken over: see route_find_group(). */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/route_call.h"

/* NULL and zero expect nothing. */
struct group_expectation {
    const Flotilla__V1__Lineage *lineage;
    uint64_t generation;
};

#define GROUP_EXPECTATION(request) \
    ((struct group_expectation){(request)->expected_lineage, (request)->expected_generation})

bool admin_check_cluster(struct route_call *call, uint64_t expected_id);
bool admin_check_group(struct route_call *call, const struct directory_group *group,
                       struct group_expectation expected);

/* For the catalog to check again as it applies a command. */
Flotilla__Disk__V1__GroupPrecondition *admin_make_precondition(struct route_call *call,
                                                               struct group_expectation expected);

/* What a change is about. These need a current catalog, and give NOT_FOUND. The node is the last
 * that had the name, and may be retired. */
const struct directory_group *admin_find_group(struct route_call *call, const char *name,
                                               struct group_expectation expected);
const struct directory_keyspace *admin_find_keyspace(struct route_call *call, const char *name,
                                                     uint64_t expected_id);
const struct directory_node *admin_find_node(struct route_call *call, const char *name,
                                             uint64_t expected_id);

/* Nodes that the request's `field` mentions. These need no quorum, and give INVALID_ARGUMENT. */
const struct directory_node *admin_find_named_node(struct route_call *call, const char *field,
                                                   const char *name);
bool admin_find_node_ids(struct route_call *call, const char *field, char *const *names,
                         size_t count, uint64_t **ids);
