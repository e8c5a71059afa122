/* Uploads and reads of a log group's checkpoint. Each has bytes of its own. */
#include <openssl/sha.h>

#include "groups/machines/log/log_command.h"
#include "groups/routing/checkpoint_upload.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/load/operations.h"

/* After this long an upload sends what it has, so that a small checkpoint gets two pieces. */
enum { TRICKLE_MS = 1100 };

/* ---- One request, sent as a stream of three ---- */

struct upload {
    struct checkpoint_upload_owner owner;
    struct route_call *call;
    struct checkpoint_upload *stream; /* NULL once it has ended. */
    bool is_sending;
    struct status status;
    const ProtobufCMessage *response;
};

static void ignore_load(struct checkpoint_upload_owner *owner, size_t held_bytes, bool full)
{
    (void)owner;
    (void)held_bytes;
    (void)full;
}

static void take_end(struct checkpoint_upload_owner *owner, const struct status *status,
                     const Flotilla__V1__WriteCheckpointResponse *response)
{
    struct upload *upload = CONTAINER_OF(owner, struct upload, owner);
    struct arena *arena = upload->call->arena;
    upload->stream = NULL;
    upload->status = *status;
    if (response != NULL) {
        upload->response =
            message_unpack(response->base.descriptor, message_pack(&response->base, arena), arena);
    }
    if (!upload->is_sending) {
        upload->call->finish(upload->call, status, upload->response);
    }
}

static void send_rest(void *context, bool closed)
{
    (void)closed;
    struct upload *upload = context;
    const Flotilla__V1__WriteCheckpointRequest *whole = (const void *)upload->call->request;
    struct slice data = slice_from_field(whole->data);
    const struct slice parts[] = {slice_make(data.data + 1, 1), slice_skip(data, 2)};
    for (size_t i = 0; i < COUNT_OF(parts) && upload->stream != NULL; i++) {
        Flotilla__V1__WriteCheckpointRequest part = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__INIT;
        part.data = slice_to_field(parts[i]);
        checkpoint_upload_push(upload->stream, &part);
    }
    upload->is_sending = false;
    if (upload->stream != NULL) {
        checkpoint_upload_end_input(upload->stream);
    } else {
        upload->call->finish(upload->call, &upload->status, upload->response);
    }
}

static void route_upload(struct route_call *call)
{
    struct upload *upload = ARENA_NEW(call->arena, struct upload);
    *upload = (struct upload){
        .owner = {.hear_load = ignore_load, .finish = take_end}, .call = call, .is_sending = true};
    upload->stream = checkpoint_upload_open(call->router, &upload->owner);
    Flotilla__V1__WriteCheckpointRequest first =
        *(const Flotilla__V1__WriteCheckpointRequest *)call->request;
    first.data.len = 1;
    checkpoint_upload_push(upload->stream, &first);
    struct sim_node *node = CONTAINER_OF(call, struct sim_call, route)->loop->node;
    host_call_later(router_get_host(call->router),
                    node_read_clock_ms(node) + (rng_chance(&node->sim->rng, 40) ? TRICKLE_MS : 0),
                    send_rest, upload);
}

/* ---- Write ---- */

static size_t count_writers(const struct client *client)
{
    size_t count = 0;
    for (size_t i = 0; i < client->sim->scenario.client_count; i++) {
        const struct client *other = &client->load->clients[i];
        count += other->busy && other->operation == &log_write_checkpoint;
    }
    return count;
}

static void start_write(struct client *client)
{
    if (count_writers(client) >= LOG_MAX_UPLOADS) {
        client_continue(client, &log_read_checkpoint);
        return;
    }
    struct sim_log *log = client_get_log(client);
    struct slice data = history_make_value(++client->load->last_request_id, &client->call.arena);
    Flotilla__V1__WriteCheckpointRequest *write = CLIENT_NEW(client, write_checkpoint_request);
    write->group = log->object.name;
    write->place_case = FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__PLACE_NEXT_OFFSET;
    write->next_offset = log->object.floor;
    write->trim = client_draw(client, 60);
    write->data = slice_to_field(data);
    uint8_t *sha256 = arena_bytes(&client->call.arena, SHA256_DIGEST_LENGTH);
    write->sha256 =
        slice_to_field(slice_make(SHA256(data.data, data.size, sha256), SHA256_DIGEST_LENGTH));
    log->trim_asked_to = MAX(log->trim_asked_to, write->trim ? write->next_offset : 0);
    client->has_request_id = false;
    client_send(client, route_upload, &write->base);
}

static bool was_applied(struct client *client, const Flotilla__V1__WriteCheckpointRequest *write)
{
    return log_story_has_checkpoint(client_get_log_story(client), write->next_offset,
                                    slice_from_field(write->data));
}

static void check_write(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__WriteCheckpointRequest *write = request;
    const Flotilla__V1__WriteCheckpointResponse *written = response;
    SIM_REQUIRE(was_applied(client, write), "%s acknowledged a checkpoint that it never had",
                write->group);
    SIM_REQUIRE(!write->trim || written->oldest_offset >= write->next_offset,
                "%s was not trimmed to its checkpoint", write->group);
}

static void check_refused_write(struct client *client, const void *request,
                                const struct status *status)
{
    const Flotilla__V1__WriteCheckpointRequest *write = request;
    const struct log_story *story = client_get_log_story(client);
    bool is_overtaken =
        write->next_offset < MAX(story->oldest_offset, log_story_get_checkpoint_offset(story, 0));
    SIM_REQUIRE(
        (status->reason == REASON_PRECONDITION_FAILED || status->reason == REASON_COMPACTED) &&
            is_overtaken && !was_applied(client, write),
        "a checkpoint got %s: %s", reason_get_name(status->reason), status->message);
}

const struct operation log_write_checkpoint = {
    "write checkpoint", 4, ON_LOG, start_write, check_write, check_refused_write,
};

/* ---- Read ---- */

static void ask_for_page(struct client *client)
{
    Flotilla__V1__ReadCheckpointRequest *read = CLIENT_NEW(client, read_checkpoint_request);
    read->group = client_get_log(client)->object.name;
    read->page_token = slice_to_field(buffer_slice(&client->page_token));
    client_send(client, route_log_read_checkpoint, &read->base);
}

static void start_read(struct client *client)
{
    const struct log_story *story = client_get_log_story(client);
    client->floors[0] = story->checkpoints.count;
    client->floors[1] = log_story_get_checkpoint_offset(story, 0);
    buffer_clear(&client->page_token);
    buffer_clear(&client->pages);
    ask_for_page(client);
}

static const struct operation next_page;

static void check_page(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__ReadCheckpointResponse *page = response;
    buffer_append(&client->pages, slice_from_field(page->data));
    if (page->next_page_token.len > 0) {
        buffer_assign(&client->page_token, slice_from_field(page->next_page_token));
        client_continue(client, &next_page);
        return;
    }
    uint64_t next_offset = page->checkpoint->next_offset;
    SIM_REQUIRE(next_offset >= client->floors[1] &&
                    log_story_has_checkpoint(client_get_log_story(client), next_offset,
                                             buffer_slice(&client->pages)),
                "%s gave an outdated checkpoint, or one that nobody wrote",
                client_get_log(client)->object.name);
    client->sim->situations[SITUATION_CHECKPOINT_READ] += client->page_token.size > 0;
}

static void check_refused_page(struct client *client, const void *request,
                               const struct status *status)
{
    (void)request;
    bool is_replaced = client->page_token.size > 0 &&
                       client_get_log_story(client)->checkpoints.count > client->floors[0];
    SIM_REQUIRE((status->reason == REASON_NOT_FOUND && client->floors[0] == 0) ||
                    (status->reason == REASON_PRECONDITION_FAILED && is_replaced),
                "a read of a checkpoint got %s: %s", reason_get_name(status->reason),
                status->message);
}

static const struct operation next_page = {
    "read more of checkpoint", 0, ON_LOG, ask_for_page, check_page, check_refused_page,
};
const struct operation log_read_checkpoint = {
    "read checkpoint", 3, ON_LOG, start_read, check_page, check_refused_page,
};
