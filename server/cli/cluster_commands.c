/* `status`, `node list` and `version`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

static bool run_status(struct cli *cli, const void *options)
{
    (void)options;
    static const struct method method = {"/flotilla.v1.Admin/GetStatus",
                                         &flotilla__v1__get_status_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetStatusRequest request = FLOTILLA__V1__GET_STATUS_REQUEST__INIT;
    const Flotilla__V1__GetStatusResponse *status = cli_call(cli, &method, &request.base);
    if (status == NULL || output_as_json(cli, &status->base)) {
        return status != NULL;
    }
    struct table table = {0};
    table_add_format(table_start_field(&table, "cluster"), "%016" PRIx64, status->cluster_id);
    table_add_format(table_start_field(&table, "answered by"), "%s at %s, version %s",
                     status->node != NULL ? status->node->name : "a node",
                     cli->client.endpoints.items[cli->client.current].address, status->version);
    table_add_format(table_start_field(&table, "nodes"), "%" PRIu32 " of %" PRIu32 " live",
                     status->live_node_count, status->node_count);
    table_add_text(table_start_field(&table, "catalog leader"), status->catalog_leader);
    table_add_number(table_start_field(&table, "keyspaces"), status->keyspace_count);
    table_add_number(table_start_field(&table, "groups"), status->group_count);
    table_finish(&table, stdout);
    admin_note_stale(status->stale);
    return true;
}

const struct command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Describe the cluster as one node sees it",
    .examples = "flotilla status\n"
                "flotilla status --endpoints 127.0.0.1:7410 -o json",
    .run = run_status,
};

static void add_node_row(struct table *table, const void *item)
{
    const Flotilla__V1__Node *node = item;
    table_add_text(table, node->name);
    table_add_number(table, node->id);
    table_add_text(table, node->live ? "live" : "silent");
    table_add_text(table, node->zone);
    table_add_text(table, node->client_address);
    table_add_text(table, node->peer_address);
}

static bool run_node_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListNodes", &flotilla__v1__list_nodes_response__descriptor,
         .effect = CALL_READS},
        "nodes",
        "NAME ID STATE ZONE ENDPOINT PEER-ADDRESS",
        add_node_row,
    };
    Flotilla__V1__ListNodesRequest request = FLOTILLA__V1__LIST_NODES_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command node_list_command = {
    .name = "node list",
    .arguments = "",
    .summary = "List the nodes",
    .examples = "flotilla node list",
    .run = run_node_list,
};

static bool run_version(struct cli *cli, const void *options)
{
    (void)options;
    if (output_is_json(cli)) {
        output_json(json_pack("{ss}", "version", FLOTILLA_VERSION));
    } else {
        puts("flotilla " FLOTILLA_VERSION);
    }
    return true;
}

const struct command version_command = {
    .name = "version",
    .arguments = "",
    .summary = "Print this program's version",
    .details = "`flotilla status` shows a server's.",
    .examples = "flotilla version",
    .run = run_version,
};
