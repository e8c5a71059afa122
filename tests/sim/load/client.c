/* Sends, retries and settles one client's operations. */
#include "tests/sim/load/client.h"

#include <inttypes.h>

#include "groups/common/limits.h"
#include "tests/sim/load/operations.h"

enum { MAX_SENDS = 4, LONGEST_ROUTING_PAUSE_MS = 64 };

static size_t get_number(const struct client *client)
{
    return client - client->load->clients;
}

bool client_draw(struct client *client, unsigned percent)
{
    return rng_chance(&client->sim->rng, percent);
}

/* There is none while the only ones that were are wiped, and wait for their old volumes. */
static bool has_welcome_member(const struct sim *sim)
{
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (node->id != 0 && !census_is_shut_out(&sim->census, node->id)) {
            return true;
        }
    }
    return false;
}

struct sim_node *client_draw_node(struct client *client)
{
    struct sim *sim = client->sim;
    struct sim_node *node = sim_draw_member(sim);
    while (!client->load->running && census_is_shut_out(&sim->census, node->id) &&
           has_welcome_member(sim)) {
        node = sim_draw_member(sim);
    }
    return node;
}

static bool is_target(const struct census_group *group)
{
    return group->record != NULL && !group->removed &&
           strstr(group->record->name, RESTORED_PREFIX) == NULL &&
           strncmp(group->record->name, PASSING_NAME, strlen(PASSING_NAME)) != 0;
}

size_t client_count_groups(const struct load *load)
{
    size_t count = 0;
    VECTOR_FOREACH (group, &load->sim->census.groups) {
        count += is_target(group);
    }
    return count;
}

const Flotilla__Disk__V1__CatalogGroup *client_find_group(const struct load *load, size_t number)
{
    const struct census_group *group = load->sim->census.groups.items;
    while (!is_target(group) || number-- > 0) {
        group++;
    }
    return group->record;
}

const Flotilla__Disk__V1__CatalogGroup *client_get_group(const struct client *client)
{
    return client->sim->census.groups.items[client->group_id].record;
}

struct sim_node *client_get_machine(const struct client *client)
{
    return &client->sim->nodes[client->target % client->sim->machine_count];
}

struct sim_log *client_get_log(const struct client *client)
{
    return &client->load->logs[client->target];
}

const struct log_story *client_get_log_story(const struct client *client)
{
    const char *name = client_get_log(client)->object.name;
    return chronicle_get_log(client->sim,
                             census_find_named_group(&client->sim->census, name)->origin->id);
}

void client_allow_refusal(struct client *client, const void *request, const struct status *status)
{
    (void)request;
    SIM_REQUIRE(status->reason == REASON_PRECONDITION_FAILED ||
                    status->reason == REASON_NOT_FOUND || status->reason == REASON_ALREADY_EXISTS,
                "%s got %s: %s", client->operation->name, reason_get_name(status->reason),
                status->message);
}

void client_allow_senseless(struct client *client, const void *request, const struct status *status)
{
    if (status->reason != REASON_INVALID_ARGUMENT) {
        client_allow_refusal(client, request, status);
    }
}

Flotilla__V1__Consistency client_draw_consistency(struct client *client)
{
    return client_draw(client, 50) ? FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LEASE
                                   : FLOTILLA__V1__CONSISTENCY__CONSISTENCY_UNSPECIFIED;
}

static void send_to_any_node(struct client *client)
{
    struct sim *sim = client->sim;
    struct sim_node *node = client_draw_node(client);
    uint64_t election_ms = sim->scenario.tuning.timing.election_max_ms;
    client->call.timeout_ms = LIMIT_MAX_TIMEOUT_MS;
    if (client->load->running || client->load->mending) {
        bool impatient =
            client->load->running && !sim->scenario.faultless && client_draw(client, 70);
        client->call.timeout_ms =
            impatient ? rng_between(&sim->rng, 1, election_ms / 4) : 2 * election_ms;
    }
    client->sent_count++;
    client->sent_us = sim->now_us;
    SIM_TRACE(sim, "c%zu asks n%" PRIu64 ": %s on %zu, first write %" PRIu64, get_number(client),
              node->id, client->operation->name, client->target,
              client->write_count > 0 ? client->writes[0] : 0);
    call_send(&client->call, node, client->handler, client->request);
}

void client_send(struct client *client, route_handler *handler, const ProtobufCMessage *request)
{
    client->handler = handler;
    client->request = request;
    send_to_any_node(client);
}

void client_end(struct client *client, enum reason reason)
{
    struct sim *sim = client->sim;
    client->busy = false;
    client->last_reason = reason;
    if (client->load->running) {
        /* Bursts fill batches and windows, and long pauses let groups go quiet. */
        uint64_t think_us = client_draw(client, 50) ? 100 : 4 * sim->scenario.think_ms * US_PER_MS;
        sim_schedule(sim, &client->next, 1 + rng_below(&sim->rng, think_us + 1));
    }
}

static bool is_explained_by_faults(enum reason reason)
{
    const struct scenario *scenario = &sim_get_current()->scenario;
    bool has_alarms = scenario->fault_weights[FAULT_LOW_DISK] > 0 || scenario->chores[CHORE_QUOTAS];
    return reason == REASON_NOT_LEADER || reason == REASON_NO_QUORUM || reason == REASON_CLOSED ||
           reason == REASON_OVERLOADED || reason == REASON_OUTCOME_UNKNOWN ||
           reason == REASON_STALE_ROUTE || (reason == REASON_NO_SPACE && has_alarms);
}

void client_fail_write(struct client *client, uint64_t write_id, enum reason reason)
{
    /* A refusal by the machine is kept under the request id, so it holds for earlier calls too. */
    if (!reason_is_certain(reason) || (client->uncertain && is_explained_by_faults(reason))) {
        history_leave_unknown(&client->load->history, write_id);
        return;
    }
    history_refuse(&client->load->history, write_id);
    if (reason == REASON_OVERLOADED) {
        SIM_REACH(client->sim, WRITE_OVERLOADED);
    } else if (reason == REASON_NO_SPACE) {
        SIM_REACH(client->sim, WRITE_WITHOUT_SPACE);
    } else if (is_explained_by_faults(reason)) {
        SIM_REACH(client->sim, WRITE_REFUSED);
    }
}

static bool has_lost_group(const struct client *client, enum reason reason)
{
    return reason == REASON_NOT_FOUND && client->group_id != 0 &&
           client->sim->census.groups.items[client->group_id].removed;
}

/* Or nearly, on the fastest clock. */
static bool has_used_its_time(const struct client *client)
{
    uint64_t used_ms = (client->sim->now_us - client->sent_us) / US_PER_MS + 1;
    used_ms += used_ms * client->sim->scenario.max_drift_ppm / 1000000 + 1;
    return used_ms + LONGEST_ROUTING_PAUSE_MS >= client->call.timeout_ms;
}

static void take_failure(struct client *client, const struct status *status)
{
    SIM_REQUIRE(status->reason != REASON_NO_SPACE || operations_may_lack_space(client->operation),
                "%s adds no data, but got NO_SPACE", client->operation->name);
    SIM_REQUIRE(status->reason != REASON_STALE_ROUTE || !operations_is_on_data(client->operation) ||
                    has_used_its_time(client),
                "%s gave up following its key: %s", client->operation->name, status->message);
    client->uncertain = client->uncertain || !reason_is_certain(status->reason);
    bool must_succeed = client->sim->scenario.faultless && operations_is_on_data(client->operation);
    SIM_REQUIRE(!must_succeed || !is_explained_by_faults(status->reason),
                "%s got %s without any fault: %s", client->operation->name,
                reason_get_name(status->reason), status->message);
    if (client->operation->refuse != NULL && !is_explained_by_faults(status->reason)) {
        client->operation->refuse(client, client->request, status);
    } else if (!is_explained_by_faults(status->reason)) {
        SIM_REQUIRE(!operations_is_on_data(client->operation) &&
                        has_lost_group(client, status->reason),
                    "%s got %s: %s", client->operation->name, reason_get_name(status->reason),
                    status->message);
    } else if (client->uncertain && client->has_request_id && client->sent_count < MAX_SENDS) {
        sim_schedule(client->sim, &client->next, sim_draw_delay(client->sim, 20 * US_PER_MS));
        return;
    }
    for (size_t i = 0; i < client->write_count; i++) {
        client_fail_write(client, client->writes[i], status->reason);
    }
    client_end(client, status->reason);
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct client *client = CONTAINER_OF(call, struct client, call);
    const struct operation *operation = client->operation;
    SIM_TRACE(client->sim, "c%zu gets %s %s", get_number(client), reason_get_name(status->reason),
              response == NULL ? status->message : "");
    if (response == NULL) {
        take_failure(client, status);
        return;
    }
    if (client->sent_count > 1 && client->write_count > 0 &&
        client->load->history.writes.items[client->writes[0] - 1].position != 0) {
        SIM_REACH(client->sim, RETRY_FOUND_FIRST);
    }
    if (operation->succeed != NULL) {
        operation->succeed(client, client->request, response);
    }
    if (client->sent_count > 0) {
        client_end(client, REASON_OK);
    }
}

void client_continue(struct client *client, const struct operation *operation)
{
    client->operation = operation;
    client->sent_count = 0;
    sim_schedule(client->sim, &client->next, 1);
}

void client_start(struct client *client, const struct operation *operation, size_t target)
{
    arena_reset(&client->call.arena);
    client->busy = true;
    client->operation = operation;
    client->target = target;
    client->started_us = client->sim->now_us;
    client->write_count = 0;
    client->has_request_id = client_draw(client, 50);
    client->sent_count = 0;
    client->uncertain = false;
    size_t group_count =
        operation->target_kind == ON_CLUSTER ? client_count_groups(client->load) : 0;
    client->group_id =
        group_count > 0 ? client_find_group(client->load, target % group_count)->origin->id : 0;
    operation->start(client);
}

static void go_on(struct sim *sim, struct event *event)
{
    (void)sim;
    struct client *client = CONTAINER_OF(event, struct client, next);
    if (client->busy && client->sent_count > 0) {
        send_to_any_node(client);
    } else if (client->busy) {
        client_start(client, client->operation, client->target);
    } else if (client->load->running) {
        operations_start_any(client);
    }
}

void client_init(struct client *client, struct load *load)
{
    *client = (struct client){
        .load = load,
        .sim = load->sim,
        .next.happen = go_on,
        .call.answer = take_answer,
    };
}

ProtobufCBinaryData client_add_write(struct client *client, struct object *object)
{
    uint64_t id = history_begin_write(&client->load->history, object);
    client->writes[client->write_count++] = id;
    return slice_to_field(history_make_value(id, &client->call.arena));
}

ProtobufCBinaryData client_make_request_id(struct client *client)
{
    uint64_t id = ++client->load->last_request_id;
    return slice_to_field(
        arena_copy(&client->call.arena, slice_make(&id, client->has_request_id ? sizeof id : 0)));
}

void bookmark_set(struct bookmark *bookmark, ProtobufCBinaryData token, uint64_t position)
{
    buffer_assign(&bookmark->token, slice_from_field(token));
    bookmark->position = position;
}

uint64_t client_make_read_stale(struct client *client, const struct bookmark *bookmark,
                                ProtobufCBinaryData **tokens, size_t *token_count)
{
    if (bookmark->token.size == 0 || client_draw(client, 30)) {
        return 0;
    }
    *tokens = ARENA_NEW(&client->call.arena, ProtobufCBinaryData);
    **tokens = slice_to_field(arena_copy(&client->call.arena, buffer_slice(&bookmark->token)));
    *token_count = 1;
    return bookmark->position;
}

enum reason client_read_error(const Flotilla__V1__Error *error)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        if (strcmp(error->reason, reason_get_name(reason)) == 0 && is_explained_by_faults(reason) &&
            !sim_get_current()->scenario.faultless) {
            return reason;
        }
    }
    SIM_REQUIRE(strcmp(error->reason, "PRECONDITION_FAILED") == 0, "an item got %s: %s",
                error->reason, error->message);
    return REASON_PRECONDITION_FAILED;
}
