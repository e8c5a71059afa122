/* Admin.RaiseVersion. It goes by heartbeats: the catalog's record of a node that was rolled back a
 * moment ago still shows the later build. */
#include "groups/routing/admin_routes.h"

#include <inttypes.h>

#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"

enum { RECORD_WAIT_MS = 10 * 1000 };

struct raising {
    struct route_call *call;
    uint32_t previous_version;
    uint32_t version;
};

static void answer(struct route_call *call, uint32_t previous_version)
{
    Flotilla__V1__RaiseVersionResponse response = FLOTILLA__V1__RAISE_VERSION_RESPONSE__INIT;
    response.cluster_version = directory_get_cluster_version(route_get_directory(call));
    response.previous_cluster_version = previous_version;
    route_succeed(call, &response.base);
}

static void take_applied(const struct survey *applied)
{
    const struct raising *raising = applied->context;
    answer(raising->call, raising->previous_version);
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    struct raising *raising = context;
    survey_await_catalog(raising->call, position, take_applied, raising);
}

/* Makes a `*version` of zero the highest that every node can follow. */
static bool check_nodes(const struct router *router, uint32_t *version, struct status *status)
{
    uint32_t highest = UINT32_MAX;
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        struct node_report report = host_get_node_report(router->host, node->id);
        uint32_t followed = report.payload_version;
        if (!host_is_node_live(router->host, node->id)) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "node '%s' is not live; start it or remove it first", node->name);
        }
        if (!node_report_was_heard(report)) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "node '%s' has not told its version yet; try again", node->name);
        }
        if (followed < *version) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "node '%s' follows only version %" PRIu32 "; upgrade it first",
                               node->name, followed);
        }
        highest = MIN(highest, followed);
    }
    *version = *version != 0 ? *version : highest;
    return true;
}

/* The catalog goes by its records, and that of a node that has just been upgraded lags. */
static bool is_recorded(void *context)
{
    const struct raising *raising = context;
    const struct directory *directory = route_get_directory(raising->call);
    for (const struct directory_node *node = directory_next_node(directory, 0); node != NULL;
         node = directory_next_node(directory, node->id)) {
        if (node->record->abilities->payload_version < raising->version) {
            return false;
        }
    }
    return true;
}

static void propose(void *context, bool recorded)
{
    (void)recorded; /* If not, the catalog names the node. */
    struct raising *raising = context;
    struct status status;
    if (!check_nodes(raising->call->router, &raising->version, &status)) {
        route_fail(raising->call, &status);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RAISE_VERSION;
    command.raise_version = raising->version;
    catalog_call_submit(raising->call, &command, take_commit, raising);
}

static bool choose_version(const struct route_call *call, uint32_t present, uint32_t *version,
                           struct status *status)
{
    const Flotilla__V1__RaiseVersionRequest *request = (const void *)call->request;
    *version = request->cluster_version;
    if (request->expected_cluster_version != 0 && request->expected_cluster_version != present) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the cluster's version is %" PRIu32 ", not %" PRIu32
                           "; look at it again",
                           present, request->expected_cluster_version);
    }
    if (*version != 0 && *version < present) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the cluster's version is %" PRIu32 " already, and never falls",
                           present);
    }
    return *version == present || check_nodes(call->router, version, status);
}

void route_admin_raise_version(struct route_call *call)
{
    const Flotilla__V1__RaiseVersionRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id) ||
        !route_require_current_catalog(call) || !catalog_call_prefer_heartbeats(call)) {
        return;
    }
    uint32_t present = directory_get_cluster_version(route_get_directory(call));
    uint32_t version = 0;
    struct status status;
    if (!choose_version(call, present, &version, &status)) {
        route_fail(call, &status);
        return;
    }
    if (version <= present) {
        answer(call, present);
        return;
    }
    struct raising *raising = ARENA_NEW(call->arena, struct raising);
    *raising = (struct raising){call, present, version};
    catalog_call_await(call, route_limit_wait(call, RECORD_WAIT_MS), is_recorded, propose, raising);
}
