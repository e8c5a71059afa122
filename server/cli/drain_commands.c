/* `node drain` and `node undrain`. The wait only looks, so that it never redoes an undone drain. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/waiting.h"

struct drain_options {
    uint64_t wait_ms;
    struct preconditions expected;
};

static Flotilla__V1__DrainNodeResponse *call_drain(struct cli *cli,
                                                   const struct drain_options *options, bool undo)
{
    static const struct method method = {"/flotilla.v1.Admin/DrainNode",
                                         &flotilla__v1__drain_node_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__DrainNodeRequest request = FLOTILLA__V1__DRAIN_NODE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.undo = undo;
    request.expected_id = options->expected.id;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return NULL;
    }
    Flotilla__V1__DrainNodeResponse *reply = cli_call(cli, &method, &request.base);
    return reply != NULL && cli_require(cli, reply->node) ? reply : NULL;
}

/* NULL once it is retired. The nodes that are not fit in one page. */
static Flotilla__V1__Node *find_node(const struct waiting *waiting)
{
    const Flotilla__V1__ListNodesResponse *list = waiting->reply;
    const Flotilla__V1__Node *wanted = waiting->context;
    for (size_t i = 0; i < list->n_nodes; i++) {
        if (list->nodes[i]->id == wanted->id) {
            return list->nodes[i];
        }
    }
    return NULL;
}

static bool is_drained(const Flotilla__V1__Node *node)
{
    return node->replica_count == 0 && !node->catalog_vote_leaving;
}

static bool has_ended(struct waiting *waiting)
{
    const Flotilla__V1__ListNodesResponse *list = waiting->reply;
    if (list->stale) {
        return waiting_describe(waiting, "the catalog has no quorum in reach");
    }
    const Flotilla__V1__Node *node = find_node(waiting);
    if (node == NULL || !node->draining || is_drained(node)) {
        return true;
    }
    if (node->replica_count == 0) {
        waiting->done_count = waiting->total_count;
        return waiting_describe(waiting, "its vote in the catalog is left");
    }
    /* Its shards may split meanwhile. */
    waiting->total_count = MAX(waiting->total_count, node->replica_count);
    waiting->done_count = waiting->total_count - node->replica_count;
    return waiting_describe(waiting, "%" PRIu32 " of %" PRIu64 " replica%s left",
                            node->replica_count, waiting->total_count,
                            output_plural(waiting->total_count));
}

static bool print_drain(struct cli *cli, Flotilla__V1__Node *node)
{
    if (node == NULL || !node->draining) {
        return failure_set(&cli->failure, "PRECONDITION_FAILED",
                           "the drain was undone meanwhile, or the node retired; see `flotilla "
                           "node list`");
    }
    Flotilla__V1__DrainNodeResponse reply = FLOTILLA__V1__DRAIN_NODE_RESPONSE__INIT;
    reply.node = node;
    if (output_as_json(cli, &reply.base)) {
        return true;
    }
    if (is_drained(node)) {
        printf("drained node %s\n", cli->words[0]);
    } else if (node->replica_count == 0) {
        printf("draining node %s: its vote in the catalog is left\n", cli->words[0]);
    } else {
        printf("draining node %s: %" PRIu32 " replica%s left\n", cli->words[0], node->replica_count,
               output_plural(node->replica_count));
    }
    return true;
}

static bool run_drain(struct cli *cli, const void *untyped)
{
    const struct drain_options *options = untyped;
    const Flotilla__V1__DrainNodeResponse *reply = call_drain(cli, options, false);
    if (reply == NULL) {
        return false;
    }
    if (is_drained(reply->node) || options->wait_ms == 0) {
        return print_drain(cli, reply->node);
    }
    Flotilla__V1__ListNodesRequest request = FLOTILLA__V1__LIST_NODES_REQUEST__INIT;
    struct waiting waiting = {&admin_list_nodes_method, &request.base, has_ended, reply->node,
                              .total_count = reply->node->replica_count};
    bool ok = waiting_run(cli, &waiting, options->wait_ms);
    if (ok) {
        ok = print_drain(cli, find_node(&waiting));
    } else {
        waiting_give_up(cli, &waiting, options->wait_ms);
        failure_append(&cli->failure, "; see `flotilla rebalance --dry-run`");
    }
    arena_free(&waiting.arena);
    return ok;
}

static const struct flag drain_flags[] = {
    WAIT_FLAG(struct drain_options, "1h", WAITING_MAX_MS),
    EXPECT_ID_FLAG(struct drain_options, "node"),
    EXPECT_CLUSTER_FLAG(struct drain_options),
    {0},
};

const struct command node_drain_command = {
    .name = "node drain",
    .arguments = "NAME",
    .summary = "Move a node's replicas away, and give it no new ones",
    .details = "It stays a member and takes calls, until `node undrain` or `node remove`. The\n"
               "drain goes on if this command ends; repeat it to wait again.",
    .examples = "flotilla node drain n1",
    .flags = drain_flags,
    .options_size = sizeof(struct drain_options),
    .run = run_drain,
};

static bool run_undrain(struct cli *cli, const void *options)
{
    const Flotilla__V1__DrainNodeResponse *reply = call_drain(cli, options, true);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        printf("node %s is not draining\n", cli->words[0]);
    }
    return reply != NULL;
}

static const struct flag undrain_flags[] = {
    EXPECT_ID_FLAG(struct drain_options, "node"),
    EXPECT_CLUSTER_FLAG(struct drain_options),
    {0},
};

const struct command node_undrain_command = {
    .name = "node undrain",
    .arguments = "NAME",
    .summary = "Let a drained node take replicas again",
    .examples = "flotilla node undrain n1",
    .flags = undrain_flags,
    .options_size = sizeof(struct drain_options),
    .run = run_undrain,
};
