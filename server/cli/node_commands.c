/* `node list`, `node remove`, `node deny` and `node allow`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/preconditions.h"
#include "server/cli/waiting.h"

struct list_options {
    bool includes_retired;
};

struct node_options {
    bool shrink;
    bool force;
    uint64_t wait_ms;
    struct preconditions expected;
};

static bool is_retired(const Flotilla__V1__Node *node)
{
    return node->state == FLOTILLA__V1__NODE_STATE__NODE_STATE_RETIRED;
}

static void add_state(struct table *table, const Flotilla__V1__Node *node)
{
    bool is_leaving = node->state == FLOTILLA__V1__NODE_STATE__NODE_STATE_LEAVING;
    const char *life = node->stopping ? "stopping" : "live";
    if (is_retired(node) || !node->live) {
        life = is_retired(node) ? "retired" : "silent";
    }
    table_add_format(table, "%s%s%s%s%s%s", life, is_leaving ? ",leaving" : "",
                     node->draining && !is_retired(node) ? ",draining" : "",
                     node->denied ? ",denied" : "", node->reopened ? ",reopened" : "",
                     node->alarm != NULL ? ",no-space" : "");
}

static void add_node_row(struct table *table, const void *item)
{
    const Flotilla__V1__Node *node = item;
    table_add_text(table, node->name);
    table_add_number(table, node->id);
    add_state(table, node);
    table_add_text(table, node->zone);
    table_add_number(table, node->replica_count);
    table_add_format(table, "%s (%" PRIu32 ")", node->version, node->payload_version);
    if (node->live) {
        table_add_size(table, node->free_bytes);
    } else {
        table_add_text(table, "");
    }
    table_add_text(table, node->client_address);
    table_add_text(table, node->peer_address);
}

static bool run_list(struct cli *cli, const void *untyped)
{
    const struct listing listing = {
        admin_list_nodes_method,
        "nodes",
        "NAME ID STATE ZONE REPLICAS VERSION FREE ENDPOINT PEER-ADDRESS",
        add_node_row,
    };
    const struct list_options *options = untyped;
    Flotilla__V1__ListNodesRequest request = FLOTILLA__V1__LIST_NODES_REQUEST__INIT;
    request.include_retired = options->includes_retired;
    return admin_list(cli, &listing, &request.base);
}

static const struct flag list_flags[] = {
    {"all", FLAG_SWITCH, offsetof(struct list_options, includes_retired),
     .help = "List retired nodes too"},
    {0},
};

const struct command node_list_command = {
    .name = "node list",
    .arguments = "",
    .summary = "List the nodes",
    .details = "VERSION is the release, and the highest cluster version that it can follow.\n"
               "-o json adds the pins and the largest snapshot that each node accepts.",
    .examples = "flotilla node list",
    .flags = list_flags,
    .options_size = sizeof(struct list_options),
    .run = run_list,
};

/* The server's advice names no flags. */
static void *call_or_point_to_help(struct cli *cli, const char *command,
                                   const struct method *method, const ProtobufCMessage *request)
{
    void *reply = cli_call(cli, method, request);
    if (failure_has_reason(&cli->failure, "PRECONDITION_FAILED")) {
        failure_append(&cli->failure, " (see `flotilla %s --help`)", command);
    }
    return reply;
}

static bool is_removed(const Flotilla__V1__RemoveNodeResponse *reply)
{
    return reply->node != NULL && is_retired(reply->node) && reply->remaining_replica_count == 0;
}

static bool has_left(struct waiting *waiting)
{
    const Flotilla__V1__RemoveNodeResponse *reply = waiting->reply;
    return is_removed(reply) ||
           waiting_describe(waiting, "%" PRIu32 " replica%s left", reply->remaining_replica_count,
                            output_plural(reply->remaining_replica_count));
}

static void print_removal(const struct cli *cli, const Flotilla__V1__RemoveNodeResponse *reply)
{
    if (output_as_json(cli, &reply->base)) {
        return;
    }
    if (is_removed(reply)) {
        printf("removed node %s (id %" PRIu64 ")\n", cli->words[0], reply->node->id);
    } else {
        printf("removing node %s (id %" PRIu64 "): %" PRIu32 " replica%s left\n", cli->words[0],
               reply->node->id, reply->remaining_replica_count,
               output_plural(reply->remaining_replica_count));
    }
}

static bool run_remove(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/RemoveNode",
                                         &flotilla__v1__remove_node_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct node_options *options = untyped;
    Flotilla__V1__RemoveNodeRequest request = FLOTILLA__V1__REMOVE_NODE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.shrink = options->shrink;
    request.force = options->force;
    request.no_wait = true;
    request.expected_id = options->expected.id;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__RemoveNodeResponse *reply =
        call_or_point_to_help(cli, "node remove", &method, &request.base);
    if (reply == NULL || !cli_require(cli, reply->node)) {
        return false;
    }
    if (is_removed(reply) || options->wait_ms == 0) {
        print_removal(cli, reply);
        return true;
    }
    /* A new node may take the name as soon as this one has left. */
    request.expected_id = reply->node->id;
    struct waiting waiting = {&method, &request.base, .is_over = has_left};
    bool ok = waiting_run(cli, &waiting, options->wait_ms);
    if (ok) {
        print_removal(cli, waiting.reply);
    } else {
        waiting_give_up(cli, &waiting, options->wait_ms);
        failure_append(&cli->failure, "; see `flotilla node list` and `flotilla group list`");
    }
    arena_free(&waiting.arena);
    return ok;
}

static const struct flag remove_flags[] = {
    {"shrink", FLAG_SWITCH, offsetof(struct node_options, shrink),
     .help = "Where no other node can take a replica, go on with one fewer"},
    {"force", FLAG_SWITCH, offsetof(struct node_options, force),
     .help = "For a node that is gone: retire it first, and replace its replicas afterwards"},
    WAIT_FLAG(struct node_options, "1h", WAITING_MAX_MS),
    EXPECT_ID_FLAG(struct node_options, "node"),
    EXPECT_CLUSTER_FLAG(struct node_options),
    {0},
};

const struct command node_remove_command = {
    .name = "node remove",
    .arguments = "NAME",
    .summary = "Move a node's replicas away, and retire it for good",
    .details = "The node may be up or down. Its id and its key are never admitted again. The\n"
               "removal goes on if this command ends; repeat it to wait again.",
    .examples = "flotilla node remove n1\n"
                "flotilla node remove n3 --shrink --expect-id 3",
    .flags = remove_flags,
    .options_size = sizeof(struct node_options),
    .run = run_remove,
};

static bool run_deny(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/DenyNode",
                                         &flotilla__v1__deny_node_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct node_options *options = untyped;
    Flotilla__V1__DenyNodeRequest request = FLOTILLA__V1__DENY_NODE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.force = options->force;
    request.expected_id = options->expected.id;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__DenyNodeResponse *reply =
        call_or_point_to_help(cli, "node deny", &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("denied node %s; its name stays closed until `flotilla node allow %s`\n",
               request.name, request.name);
    }
    return reply != NULL;
}

static const struct flag deny_flags[] = {
    {"force", FLAG_SWITCH, offsetof(struct node_options, force),
     .help = "Even if a group is left without a live quorum"},
    EXPECT_ID_FLAG(struct node_options, "node"),
    EXPECT_CLUSTER_FLAG(struct node_options),
    {0},
};

const struct command node_deny_command = {
    .name = "node deny",
    .arguments = "NAME",
    .summary = "Withdraw a node's key at once, and close its name",
    .details = "For a stolen key or machine. The key is never admitted again, and the node's\n"
               "replicas count as down until it is removed or replaced.",
    .examples = "flotilla node deny n3",
    .flags = deny_flags,
    .options_size = sizeof(struct node_options),
    .run = run_deny,
};

static bool run_allow(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/ReopenNode",
                                         &flotilla__v1__reopen_node_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct node_options *options = untyped;
    Flotilla__V1__ReopenNodeRequest request = FLOTILLA__V1__REOPEN_NODE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.expected_id = options->expected.id;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__ReopenNodeResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || !cli_require(cli, reply->node)) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        printf(reply->node->denied ? "a node with an empty directory may join as %s\n"
                                   : "node %s is not denied\n",
               request.name);
    }
    return true;
}

static const struct flag allow_flags[] = {
    EXPECT_ID_FLAG(struct node_options, "node"),
    EXPECT_CLUSTER_FLAG(struct node_options),
    {0},
};

const struct command node_allow_command = {
    .name = "node allow",
    .arguments = "NAME",
    .summary = "Open a denied name to a node with a new key",
    .examples = "flotilla node allow n3",
    .flags = allow_flags,
    .options_size = sizeof(struct node_options),
    .run = run_allow,
};
