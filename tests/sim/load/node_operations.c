/* Approves, removes and denies nodes, raises the cluster's version, and asks what may be stopped.
 */
#include <inttypes.h>
#include <stdio.h>

#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/load/operations.h"

static void start_remove(struct client *client)
{
    Flotilla__V1__RemoveNodeRequest *remove = CLIENT_NEW(client, remove_node_request);
    remove->name = client_draw_node(client)->name;
    remove->shrink = client_draw(client, 60);
    remove->no_wait = client_draw(client, 50);
    client->has_request_id = false;
    client_send(client, route_admin_remove_node, &remove->base);
}

const struct operation node_remove = {"remove node", 3,    ON_CLUSTER,
                                      start_remove,  NULL, client_allow_refusal};

static void start_deny(struct client *client)
{
    Flotilla__V1__DenyNodeRequest *deny = CLIENT_NEW(client, deny_node_request);
    deny->name = client_draw_node(client)->name;
    client->has_request_id = false;
    client_send(client, route_admin_deny_node, &deny->base);
}

const struct operation node_deny = {"deny node", 2,    ON_CLUSTER,
                                    start_deny,  NULL, client_allow_refusal};

static void start_reopen(struct client *client)
{
    Flotilla__V1__ReopenNodeRequest *reopen = CLIENT_NEW(client, reopen_node_request);
    reopen->name = client_get_machine(client)->name;
    client_send(client, route_admin_reopen_node, &reopen->base);
}

const struct operation node_reopen = {"reopen node", 0,    ON_CLUSTER,
                                      start_reopen,  NULL, client_allow_refusal};

static void start_write_off(struct client *client)
{
    Flotilla__V1__RemoveNodeRequest *remove = CLIENT_NEW(client, remove_node_request);
    remove->name = client_get_machine(client)->name;
    remove->shrink = remove->force = remove->no_wait = true;
    client_send(client, route_admin_remove_node, &remove->base);
}

const struct operation node_write_off = {"write node off", 0,    ON_CLUSTER,
                                         start_write_off,  NULL, client_allow_refusal};

static void start_approve(struct client *client)
{
    struct sim_node *node = client_get_machine(client);
    if (node->joiner == NULL) {
        client_end(client, REASON_OK);
        return;
    }
    struct slice pin = slice_from_field(node->volume->applicant->pins[0]);
    char *hex = arena_bytes(&client->call.arena, 2 * pin.size + 1);
    for (size_t i = 0; i < pin.size; i++) {
        snprintf(hex + 2 * i, sizeof "ff", "%02x", pin.data[i]);
    }
    Flotilla__V1__ApproveApplicantRequest *approve = CLIENT_NEW(client, approve_applicant_request);
    approve->name = node->name;
    approve->expected_pin = hex;
    node->volume->may_be_approved = true;
    client_send(client, route_admin_approve_applicant, &approve->base);
}

const struct operation node_approve = {"approve joiner", 8,    ON_CLUSTER,
                                       start_approve,    NULL, client_allow_refusal};

/* ---- The cluster's version: the census checks that every node can follow ---- */

static void start_raise(struct client *client)
{
    /* The others may not have noticed a rollback yet, and nothing can make them. */
    for (size_t i = 0; i < client->sim->machine_count; i++) {
        if (client->sim->nodes[i].rolled_back) {
            client_continue(client, &node_check_safe_to_stop);
            return;
        }
    }
    client->sim->may_raise_version = true;
    Flotilla__V1__RaiseVersionRequest *raise = CLIENT_NEW(client, raise_version_request);
    raise->cluster_version = SIM_NEXT_VERSION;
    client_send(client, route_admin_raise_version, &raise->base);
}

const struct operation node_raise_version = {"raise version", 1,    ON_CLUSTER,
                                             start_raise,     NULL, client_allow_refusal};

/* ---- Safe to stop ---- */

static void start_check(struct client *client)
{
    Flotilla__V1__CheckSafeToStopRequest *check = CLIENT_NEW(client, check_safe_to_stop_request);
    struct sim_node *node = client_draw_node(client);
    check->nodes = ARENA_NEW(&client->call.arena, char *);
    check->nodes[check->n_nodes++] = node->name;
    client->floors[0] = node->id;
    client_send(client, route_admin_check_safe_to_stop, &check->base);
}

static size_t count_groups_that_need(const struct sim *sim, uint64_t node_id)
{
    size_t count = 0;
    for (uint64_t id = 1; id < sim->census.groups.count; id++) {
        if (census_find_group(&sim->census, id) == NULL) {
            continue;
        }
        const Flotilla__Disk__V1__Configuration *config =
            raft_check_get_config(sim->raft_check, id);
        size_t voter_count = 0;
        size_t other_count = 0;
        for (size_t i = 0; i < config->n_members; i++) {
            voter_count += config->members[i]->voter;
            other_count += config->members[i]->voter && config->members[i]->node_id != node_id;
        }
        count += other_count <= voter_count / 2;
    }
    return count;
}

/* Only at rest is there one right answer. */
static void check_verdict(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__CheckSafeToStopResponse *verdict = response;
    if (client->load->at_rest) {
        size_t count = count_groups_that_need(client->sim, client->floors[0]);
        SIM_REQUIRE(verdict->at_risk_count == count && verdict->safe == (count == 0),
                    "%zu groups need %s, but %" PRIu32 " are said to be at risk", count,
                    ((const Flotilla__V1__CheckSafeToStopRequest *)request)->nodes[0],
                    verdict->at_risk_count);
        client->sim->situations[SITUATION_SAFE_TO_STOP] += count == 0;
        client->sim->situations[SITUATION_UNSAFE_TO_STOP] += count > 0;
    }
}

const struct operation node_check_safe_to_stop = {
    "safe to stop", 1, ON_CLUSTER, start_check, check_verdict, client_allow_refusal,
};
