/* Makes and removes groups, and moves their leaders, while the rest of the load goes on. */
#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/load/operations.h"

static char *draw_node_name(struct client *client)
{
    return client_draw_node(client)->name;
}

/* ---- Setting up ---- */

static void start_create_keyspace(struct client *client)
{
    static const char *const bounds[] = {"key3", "key5"};
    const struct scenario *scenario = &client->sim->scenario;
    Flotilla__V1__CreateKeyspaceRequest *create = CLIENT_NEW(client, create_keyspace_request);
    create->name = SHARDED_KEYSPACE;
    create->replicas =
        rng_between(&client->sim->rng, MIN(scenario->node_count, 2), scenario->node_count);
    if (scenario->replicated) {
        create->policy = FLOTILLA__V1__POLICY__POLICY_REPLICATED;
        create->replicas = MAX(create->replicas, RAFT_MIN_REPLICATED_VOTERS);
    }
    create->history = CLIENT_NEW(client, retention);
    create->history->max_age_ms = scenario->history_ms;
    create->hashed = scenario->shard_count > COUNT_OF(bounds) + 1 || client_draw(client, 50);
    if (create->hashed) {
        create->shards = scenario->shard_count;
    } else {
        create->n_split_at = scenario->shard_count - 1;
        create->split_at = ARENA_ARRAY(&client->call.arena, ProtobufCBinaryData, COUNT_OF(bounds));
        for (size_t i = 0; i < COUNT_OF(bounds); i++) {
            create->split_at[i] = field_from_text(bounds[i]);
        }
    }
    client_send(client, route_admin_create_keyspace, &create->base);
}

const struct operation admin_create_keyspace = {
    "create keyspace", 0, ON_CLUSTER, start_create_keyspace, NULL, NULL,
};

/* Any number of voters, and perhaps a learner, on nodes from a drawn one onwards. */
static void start_create_log(struct client *client)
{
    struct sim *sim = client->sim;
    size_t node_count = sim->scenario.node_count;
    size_t first = rng_below(&sim->rng, node_count);
    char **names = ARENA_ARRAY(&client->call.arena, char *, node_count);
    for (size_t i = 0; i < node_count; i++) {
        names[i] = sim->nodes[(first + i) % node_count].name;
    }
    Flotilla__V1__CreateGroupRequest *create = CLIENT_NEW(client, create_group_request);
    create->name = client->load->logs[client->target].object.name;
    create->voters = names;
    create->n_voters = client_draw(client, 50) ? node_count : rng_between(&sim->rng, 1, node_count);
    if (sim->scenario.replicated && client->target == 0) {
        create->policy = FLOTILLA__V1__POLICY__POLICY_REPLICATED;
        create->n_voters = MAX(create->n_voters, RAFT_MIN_REPLICATED_VOTERS);
    }
    create->learners = names + create->n_voters;
    create->n_learners = create->n_voters < node_count && client_draw(client, 50);
    client_send(client, route_admin_create_group, &create->base);
}

const struct operation admin_create_log = {"create log", 0, ON_LOG, start_create_log, NULL, NULL};

static void start_list(struct client *client)
{
    client_send(client, route_admin_list_groups, CLIENT_NEW(client, list_groups_request));
}

/* The first list names the lasting groups, and every later one must hold them too. */
static void check_list(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__ListGroupsResponse *list = response;
    struct load *load = client->load;
    if (load->group_names.count == 0) {
        for (size_t i = 0; i < list->n_groups; i++) {
            const char *name = list->groups[i]->name;
            if (!scenario_reshapes(&client->sim->scenario) ||
                strstr(name, SHARDED_KEYSPACE) != name) {
                VECTOR_PUSH(&load->group_names, alloc_string(name));
            }
        }
    }
    load->list_was_stale = list->stale;
    bool goes_on = list->next_page_token[0] != '\0'; /* A page ends when the time is up. */
    SIM_REQUIRE(list->stale || goes_on || list->n_groups >= load->group_names.count,
                "a list lacks groups");
}

const struct operation admin_list_groups = {"list", 1, ON_CLUSTER, start_list, check_list, NULL};

/* ---- Moving leaders ---- */

static void start_transfer(struct client *client)
{
    Flotilla__V1__TransferLeadershipRequest *transfer =
        CLIENT_NEW(client, transfer_leadership_request);
    transfer->group = client_get_group(client)->name;
    transfer->node = draw_node_name(client);
    client_send(client, route_admin_transfer_leadership, &transfer->base);
}

static void check_transfer(struct client *client, const void *request, const void *response)
{
    SIM_REQUIRE(strcmp(((const Flotilla__V1__TransferLeadershipRequest *)request)->node,
                       ((const Flotilla__V1__TransferLeadershipResponse *)response)->leader) == 0,
                "a transfer succeeded with another leader");
    SIM_REACH(client->sim, LEADERSHIP_MOVED_BY_ADMIN);
}

const struct operation admin_transfer = {
    "transfer", 5, ON_CLUSTER, start_transfer, check_transfer, client_allow_refusal,
};

static void start_election(struct client *client)
{
    Flotilla__V1__StartElectionRequest *elect = CLIENT_NEW(client, start_election_request);
    elect->group = client_get_group(client)->name;
    elect->node = draw_node_name(client);
    client_send(client, route_admin_start_election, &elect->base);
}

const struct operation admin_elect = {"elect",        6,    ON_CLUSTER,
                                      start_election, NULL, client_allow_refusal};

/* ---- The safety report: never a fail, and at rest always a pass ---- */

static void start_report(struct client *client)
{
    Flotilla__V1__SafetyReportRequest *report = CLIENT_NEW(client, safety_report_request);
    report->group = client->load->at_rest ? "" : client_get_group(client)->name;
    client_send(client, route_admin_safety_report, &report->base);
}

static void check_report(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__SafetyReportResponse *report = response;
    bool must_pass = client->load->at_rest;
    for (size_t i = 0; i < report->n_groups; i++) {
        const Flotilla__V1__GroupSafety *group = report->groups[i];
        for (size_t j = 0; j < group->n_invariants; j++) {
            const Flotilla__V1__Invariant *invariant = group->invariants[j];
            bool unproven =
                invariant->verdict == FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE;
            bool may_fail = !client->load->at_rest && sim_get_current()->rot.replicas.count > 0;
            SIM_REQUIRE(invariant->verdict == FLOTILLA__V1__VERDICT__VERDICT_PASS || may_fail ||
                            (unproven && !must_pass),
                        "the safety report on %s: %s %s on %s", group->name, invariant->name,
                        unproven ? "lacks evidence" : "fails", invariant->nodes[0]);
            client->sim->situations[SITUATION_EVIDENCE_LACKING] += unproven;
        }
    }
}

const struct operation admin_safety_report = {
    "safety report", 3, ON_CLUSTER, start_report, check_report, NULL,
};

/* ---- Groups that come and go, whose contents only subscribers check ---- */

/* There is a log group of that name, and a keyspace. */
static bool is_on_keyspace(const struct client *client)
{
    return client->target % 2 == 0;
}

static void start_passing_create(struct client *client)
{
    if (is_on_keyspace(client)) {
        Flotilla__V1__CreateKeyspaceRequest *create = CLIENT_NEW(client, create_keyspace_request);
        create->name = PASSING_NAME;
        create->hashed = true;
        create->shards = 2;
        client_send(client, route_admin_create_keyspace, &create->base);
        return;
    }
    Flotilla__V1__CreateGroupRequest *create = CLIENT_NEW(client, create_group_request);
    create->name = PASSING_NAME;
    create->retention = CLIENT_NEW(client, retention);
    create->retention->max_age_ms = client->sim->scenario.tuning.timing.election_min_ms;
    client_send(client, route_admin_create_group, &create->base);
}

static void start_passing_write(struct client *client)
{
    if (is_on_keyspace(client)) {
        Flotilla__V1__PutRequest *put = CLIENT_NEW(client, put_request);
        put->keyspace = PASSING_NAME;
        put->key = field_from_text(draw_node_name(client));
        put->request_id = client_make_request_id(client);
        client_send(client, route_kv_put, &put->base);
        return;
    }
    Flotilla__V1__ProposeRequest *proposal = CLIENT_NEW(client, propose_request);
    proposal->group = PASSING_NAME;
    proposal->n_records = 1;
    proposal->records = ARENA_NEW(&client->call.arena, ProtobufCBinaryData);
    proposal->records[0] = field_from_text("soon gone");
    proposal->request_id = client_make_request_id(client);
    client_send(client, route_log_propose, &proposal->base);
}

static void start_passing_delete(struct client *client)
{
    if (is_on_keyspace(client)) {
        Flotilla__V1__DeleteKeyspaceRequest *delete = CLIENT_NEW(client, delete_keyspace_request);
        delete->name = PASSING_NAME;
        delete->confirm = client_draw(client, 70);
        client_send(client, route_admin_delete_keyspace, &delete->base);
        return;
    }
    Flotilla__V1__DeleteGroupRequest *delete = CLIENT_NEW(client, delete_group_request);
    delete->name = PASSING_NAME;
    delete->confirm = client_draw(client, 70);
    client_send(client, route_admin_delete_group, &delete->base);
}

static void count_removal(struct client *client, const void *request, const void *response)
{
    (void)request;
    (void)response;
    SIM_REACH(client->sim, GROUP_REMOVED);
}

const struct operation passing_group_create = {
    "create group", 3, ON_CLUSTER, start_passing_create, NULL, client_allow_refusal,
};
const struct operation passing_group_write = {
    "write to passing group", 4, ON_CLUSTER, start_passing_write, NULL, client_allow_refusal,
};
const struct operation passing_group_delete = {
    "delete group", 3, ON_CLUSTER, start_passing_delete, count_removal, client_allow_refusal,
};
