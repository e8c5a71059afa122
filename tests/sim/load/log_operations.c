/* Appends, claims, reads and trims of log groups. */
#include <inttypes.h>

#include "groups/routing/log_routes.h"
#include "groups/routing/log_stream.h"
#include "tests/sim/load/operations.h"

static Flotilla__V1__ProposeRequest *make_proposal(struct client *client, struct sim_log *log,
                                                   size_t record_count)
{
    Flotilla__V1__ProposeRequest *proposal = CLIENT_NEW(client, propose_request);
    proposal->group = log->object.name;
    proposal->writer_epoch = log->epoch;
    proposal->request_id = client_make_request_id(client);
    proposal->n_records = record_count;
    proposal->records = ARENA_ARRAY(&client->call.arena, ProtobufCBinaryData, record_count);
    for (size_t i = 0; i < record_count; i++) {
        proposal->records[i] = client_add_write(client, &log->object);
    }
    return proposal;
}

static void acknowledge(struct client *client, struct sim_log *log,
                        const Flotilla__V1__ProposeRequest *proposal, const uint64_t *write_ids,
                        const Flotilla__V1__ProposeResponse *appended)
{
    SIM_REQUIRE(proposal->writer_epoch >= log->epoch || appended->next_offset <= log->epoch_offset,
                "%s: a fenced writer appended", log->object.name);
    SIM_REQUIRE(proposal->expectation_case == 0 ||
                    proposal->expected_offset == appended->first_offset,
                "%s: records landed at another offset than expected", log->object.name);
    for (size_t i = 0; i < proposal->n_records; i++) {
        history_acknowledge(&client->load->history, write_ids[i], appended->first_offset + i + 1);
    }
    bookmark_set(&log->bookmark, appended->token, appended->next_offset);
}

/* ---- Append ---- */

static void start_append(struct client *client)
{
    Flotilla__V1__ProposeRequest *proposal =
        make_proposal(client, client_get_log(client), rng_between(&client->sim->rng, 1, 3));
    if (client->load->running && client_draw(client, 25)) {
        proposal->expectation_case = FLOTILLA__V1__PROPOSE_REQUEST__EXPECTATION_EXPECTED_OFFSET;
        proposal->expected_offset = client_get_log(client)->object.floor;
    }
    struct slice index_hash = buffer_slice(&client_get_log(client)->index_hash);
    if (client->load->running && index_hash.size > 0 && client_draw(client, 25)) {
        proposal->index_hash = slice_to_field(arena_copy(&client->call.arena, index_hash));
    }
    client_send(client, route_log_propose, &proposal->base);
}

static void check_append(struct client *client, const void *request, const void *response)
{
    acknowledge(client, client_get_log(client), request, client->writes, response);
}

static void check_refused_append(struct client *client, const void *request,
                                 const struct status *status)
{
    const Flotilla__V1__ProposeRequest *proposal = request;
    bool may_be_fenced = proposal->writer_epoch < client_get_log(client)->claims_sent;
    bool has_condition = proposal->expectation_case != 0 || proposal->index_hash.len > 0;
    SIM_REQUIRE(status->reason == REASON_PRECONDITION_FAILED && (may_be_fenced || has_condition),
                "an append got %s: %s", reason_get_name(status->reason), status->message);
    if (!has_condition) {
        SIM_REACH(client->sim, WRITER_FENCED);
    }
}

const struct operation log_append = {
    "append", 30, ON_LOG, start_append, check_append, check_refused_append,
};

/* ---- A stream of appends, one record each, which must land in order in each group ---- */

struct stream {
    struct log_stream_owner owner;
    struct input input;
    struct client *client;
    struct sim_node *node;
    Flotilla__V1__ProposeRequest *proposals[LOAD_MAX_WRITES];
    size_t targets[LOAD_MAX_WRITES]; /* The log of each. */
    size_t answered_count;
    uint64_t next_offsets[LOAD_MAX_LOGS];
};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(host_call_soon) __real_host_call_soon, __wrap_host_call_soon;

/* Only a stream that gathers calls this. */
void __wrap_host_call_soon(struct host *host, host_later_handler *handler, void *context)
{
    SIM_REACH(sim_get_current(), STREAM_GATHERED);
    __real_host_call_soon(host, handler, context);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void take_response(struct log_stream_owner *owner,
                          const Flotilla__V1__ProposeStreamResponse *response)
{
    struct stream *stream = CONTAINER_OF(owner, struct stream, owner);
    struct client *client = stream->client;
    if (stream->node->crashing) {
        return;
    }
    size_t i = stream->answered_count++;
    if (response->outcome_case == FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_ERROR) {
        client_fail_write(client, client->writes[i], client_read_error(response->error));
        return;
    }
    size_t target = stream->targets[i];
    SIM_REQUIRE(response->appended->first_offset >= stream->next_offsets[target],
                "a stream's records landed out of order");
    stream->next_offsets[target] = response->appended->next_offset;
    acknowledge(client, &client->load->logs[target], stream->proposals[i], &client->writes[i],
                response->appended);
}

static void ignore_pause(struct log_stream_owner *owner, bool paused)
{
    (void)owner;
    (void)paused;
}

static void end_stream(struct stream *stream, enum reason reason)
{
    struct client *client = stream->client;
    for (size_t i = stream->answered_count; i < client->write_count; i++) {
        SIM_REQUIRE(reason != REASON_OK, "a stream ended well without answering everything");
        client_fail_write(client, client->writes[i], reason);
    }
    client_end(client, reason);
}

static void take_stream_end(struct log_stream_owner *owner, const struct status *status)
{
    struct stream *stream = CONTAINER_OF(owner, struct stream, owner);
    end_stream(stream, stream->node->crashing ? REASON_OUTCOME_UNKNOWN : status->reason);
}

static void open_stream(struct sim_loop *loop, struct input *input, bool alive)
{
    struct stream *stream = CONTAINER_OF(input, struct stream, input);
    if (!alive) {
        end_stream(stream, REASON_CLOSED);
        return;
    }
    struct log_stream *opened = log_stream_open(loop->router, &loop->platform, &stream->owner);
    for (size_t i = 0; i < stream->client->write_count; i++) {
        Flotilla__V1__ProposeStreamRequest request = FLOTILLA__V1__PROPOSE_STREAM_REQUEST__INIT;
        request.proposal = stream->proposals[i];
        log_stream_push(opened, &request);
    }
    log_stream_end_input(opened);
}

static void start_stream(struct client *client)
{
    struct stream *stream = ARENA_NEW(&client->call.arena, struct stream);
    *stream = (struct stream){
        .owner = {.respond = take_response, .set_paused = ignore_pause, .finish = take_stream_end},
        .input.deliver = open_stream,
        .client = client,
        .node = client_draw_node(client),
    };
    size_t count = rng_between(&client->sim->rng, 2, LOAD_MAX_WRITES);
    size_t log_count = client->sim->scenario.log_group_count;
    bool spans_groups = log_count > 1 && client_draw(client, 60);
    for (size_t i = 0; i < count; i++) {
        stream->targets[i] =
            spans_groups ? rng_below(&client->sim->rng, log_count) : client->target;
        stream->proposals[i] = make_proposal(client, &client->load->logs[stream->targets[i]], 1);
    }
    SIM_TRACE(client->sim, "a stream to n%" PRIu64 " carries writes from %" PRIu64,
              stream->node->id, client->writes[0]);
    if (stream->node->running) {
        loop_post(&stream->node->loops[0], &stream->input);
    } else {
        end_stream(stream, REASON_CLOSED);
    }
}

const struct operation log_append_stream = {"stream", 4, ON_LOG, start_stream, NULL, NULL};

/* ---- Claim ---- */

static void start_claim(struct client *client)
{
    struct sim_log *log = client_get_log(client);
    Flotilla__V1__ClaimRequest *claim = CLIENT_NEW(client, claim_request);
    claim->group = log->object.name;
    claim->request_id = client_make_request_id(client);
    log->claims_sent++;
    client->floors[0] = log->object.floor;
    client->floors[1] = log->epoch;
    client_send(client, route_log_claim, &claim->base);
}

static void check_claim(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__ClaimResponse *claim = response;
    struct sim_log *log = client_get_log(client);
    history_see_latest(&log->object, claim->next_offset, client->floors[0]);
    SIM_REQUIRE(claim->writer_epoch > client->floors[1] && claim->writer_epoch <= log->claims_sent,
                "%s: a claim got epoch %" PRIu64, log->object.name, claim->writer_epoch);
    if (claim->writer_epoch > log->epoch) {
        log->epoch = claim->writer_epoch;
        log->epoch_offset = claim->next_offset;
    }
}

const struct operation log_claim = {"claim", 3, ON_LOG, start_claim, check_claim, NULL};

/* ---- Read ---- */

static Flotilla__V1__ReadRequest *make_read(struct client *client)
{
    Flotilla__V1__ReadRequest *read = CLIENT_NEW(client, read_request);
    read->group = client_get_log(client)->object.name;
    client->floors[0] = client_get_log(client)->object.floor;
    return read;
}

static void start_read_all(struct client *client)
{
    client_send(client, route_log_read, &make_read(client)->base);
}

static void start_read(struct client *client)
{
    struct sim_log *log = client_get_log(client);
    Flotilla__V1__ReadRequest *read = make_read(client);
    read->start_case = FLOTILLA__V1__READ_REQUEST__START_FROM_OFFSET;
    read->from_offset = rng_between(&client->sim->rng, 0, log->object.floor);
    read->limit = 8;
    read->allow_checkpoint = client->sim->scenario.chores[CHORE_FEED] && client_draw(client, 50);
    read->consistency = client_draw_consistency(client);
    if (client_draw(client, 30)) {
        read->consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
        client->floors[0] =
            client_make_read_stale(client, &log->bookmark, &read->tokens, &read->n_tokens);
    }
    client_send(client, route_log_read, &read->base);
}

static void check_offer(struct client *client, const Flotilla__V1__ReadRequest *read,
                        const Flotilla__V1__ReadResponse *page)
{
    const Flotilla__V1__Checkpoint *offered = page->checkpoint;
    SIM_REQUIRE(read->allow_checkpoint && read->from_offset < page->oldest_offset &&
                    page->n_records == 0,
                "%s offered a checkpoint that was not allowed or not needed", read->group);
    SIM_REQUIRE(offered->next_offset >= page->oldest_offset &&
                    log_story_has_digest(client_get_log_story(client), offered->next_offset,
                                         slice_from_field(offered->sha256)),
                "%s offered a checkpoint that nobody wrote, or that its records do not follow",
                read->group);
    SIM_REACH(client->sim, CHECKPOINT_OFFERED);
}

static void check_read(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__ReadRequest *read = request;
    const Flotilla__V1__ReadResponse *page = response;
    struct sim_log *log = client_get_log(client);
    uint64_t from = read->start_case != 0 ? read->from_offset : page->oldest_offset;
    SIM_REQUIRE(page->oldest_offset <= log->trim_asked_to, "%s lost records that nobody trimmed",
                log->object.name);
    if (page->checkpoint != NULL) {
        check_offer(client, read, page);
    } else {
        SIM_REQUIRE(page->n_records > 0 || from >= page->end_offset,
                    "a page is empty before the end");
    }
    for (size_t i = 0; i < page->n_records; i++) {
        SIM_REQUIRE(page->records[i]->offset == from + i, "a page has a gap");
        history_see(&client->load->history, &log->object, from + i + 1,
                    slice_from_field(page->records[i]->data));
    }
    history_see_latest(&log->object, page->end_offset, client->floors[0]);
}

static void check_refused_read(struct client *client, const void *request,
                               const struct status *status)
{
    const Flotilla__V1__ReadRequest *read = request;
    uint64_t lost_offset = read->allow_checkpoint ? client_get_log_story(client)->lost_offset
                                                  : client_get_log(client)->trim_asked_to;
    SIM_REQUIRE(status->reason == REASON_COMPACTED && read->from_offset < lost_offset,
                "a read got %s: %s", reason_get_name(status->reason), status->message);
    SIM_REACH(client->sim, RECORDS_TRIMMED);
}

const struct operation log_read = {"read", 20, ON_LOG, start_read, check_read, check_refused_read};
const struct operation log_read_all = {"read all", 0, ON_LOG, start_read_all, check_read, NULL};

/* ---- Barrier: its token is tested by the stale reads that later wait for it ---- */

static void start_barrier(struct client *client)
{
    Flotilla__V1__BarrierRequest *barrier = CLIENT_NEW(client, barrier_request);
    barrier->group = client_get_log(client)->object.name;
    client->floors[0] = client_get_log(client)->object.floor;
    client_send(client, route_log_barrier, &barrier->base);
}

static void start_wait(struct client *client)
{
    Flotilla__V1__WaitAppliedRequest *wait = CLIENT_NEW(client, wait_applied_request);
    struct slice token = buffer_slice(&client_get_log(client)->bookmark.token);
    wait->token = slice_to_field(arena_copy(&client->call.arena, token));
    client_send(client, route_log_wait_applied, &wait->base);
}

static void check_barrier(struct client *client, const void *request, const void *response)
{
    (void)request;
    static const struct operation wait = {"wait applied", 0, ON_LOG, start_wait, NULL, NULL};
    const Flotilla__V1__BarrierResponse *barrier = response;
    bookmark_set(&client_get_log(client)->bookmark, barrier->token, client->floors[0]);
    client_continue(client, &wait);
}

const struct operation log_barrier = {"barrier", 4, ON_LOG, start_barrier, check_barrier, NULL};

/* ---- Trim ---- */

static void start_trim(struct client *client)
{
    struct sim_log *log = client_get_log(client);
    Flotilla__V1__TrimRequest *trim = CLIENT_NEW(client, trim_request);
    trim->group = log->object.name;
    trim->before_offset = rng_between(&client->sim->rng, 0, log->object.floor);
    trim->force = client->sim->scenario.chores[CHORE_FEED] && client_draw(client, 30);
    log->trim_asked_to = MAX(log->trim_asked_to, trim->before_offset);
    client_send(client, route_log_trim, &trim->base);
}

static void check_refused_trim(struct client *client, const void *request,
                               const struct status *status)
{
    const Flotilla__V1__TrimRequest *trim = request;
    const struct log_story *story = client_get_log_story(client);
    SIM_REQUIRE(status->reason == REASON_PRECONDITION_FAILED && !trim->force &&
                    story->checkpoints.count > 0 &&
                    story->checkpoints.items[0].next_offset < trim->before_offset,
                "a trim got %s: %s", reason_get_name(status->reason), status->message);
}

const struct operation log_trim = {"trim", 2, ON_LOG, start_trim, NULL, check_refused_trim};
