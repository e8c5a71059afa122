/* Changes and reads of a log group's index. Each change has a hash of its own. */
#include <inttypes.h>

#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/load/operations.h"

/* ---- Set ---- */

static void start_set(struct client *client)
{
    struct sim_log *log = client_get_log(client);
    struct arena *arena = &client->call.arena;
    uint64_t hash[2] = {++client->load->last_request_id, client->target};
    Flotilla__V1__SetIndexRequest *set = CLIENT_NEW(client, set_index_request);
    set->group = log->object.name;
    set->hash = slice_to_field(arena_copy(arena, slice_make(hash, sizeof hash)));
    set->blob = slice_to_field(history_make_value(hash[0], arena));
    set->writer_epoch = log->epoch;
    set->request_id = client_make_request_id(client);
    if (client_draw(client, 70)) {
        set->base_hash = slice_to_field(arena_copy(arena, buffer_slice(&log->index_hash)));
    }
    client_send(client, route_log_set_index, &set->base);
}

/* NULL if it was never applied. */
static const struct index_change *find_change(struct client *client, const void *request)
{
    struct slice hash = slice_from_field(((const Flotilla__V1__SetIndexRequest *)request)->hash);
    const struct index_change *found = NULL;
    VECTOR_FOREACH (change, &client_get_log_story(client)->indexes) {
        if (slice_equal(change->hash, hash)) {
            SIM_REQUIRE(found == NULL, "a change of an index took effect twice");
            found = change;
        }
    }
    return found;
}

static void check_set(struct client *client, const void *request, const void *response)
{
    const struct index_change *change = find_change(client, request);
    uint64_t offset = ((const Flotilla__V1__SetIndexResponse *)response)->next_offset;
    SIM_REQUIRE(change != NULL && change->offset == offset,
                "%s: no index was set at offset %" PRIu64, client_get_log(client)->object.name,
                offset);
    buffer_assign(&client_get_log(client)->index_hash, change->hash);
}

static void check_refused_set(struct client *client, const void *request,
                              const struct status *status)
{
    SIM_REQUIRE(
        status->reason == REASON_PRECONDITION_FAILED && find_change(client, request) == NULL,
        "a change of an index got %s: %s", reason_get_name(status->reason), status->message);
}

const struct operation log_set_index = {"set index", 4,         ON_LOG,
                                        start_set,   check_set, check_refused_set};

/* ---- Get ---- */

static void start_get(struct client *client)
{
    struct sim_log *log = client_get_log(client);
    Flotilla__V1__GetIndexRequest *get = CLIENT_NEW(client, get_index_request);
    get->group = log->object.name;
    if (log->object.floor > 0 && client_draw(client, 70)) {
        get->place_case = FLOTILLA__V1__GET_INDEX_REQUEST__PLACE_OFFSET;
        get->offset = rng_below(&client->sim->rng, log->object.floor);
    }
    client->floors[0] = client_get_log_story(client)->indexes.count;
    client_send(client, route_log_get_index, &get->base);
}

static void check_get(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__GetIndexRequest *get = request;
    const Flotilla__V1__GetIndexResponse *index = response;
    const struct log_story *story = client_get_log_story(client);
    struct slice hash = slice_from_field(index->hash);
    size_t count = client->floors[0];
    if (get->place_case != 0) {
        count = story->records.items[get->offset].index_count;
    }
    while (get->place_case == 0 && count < story->indexes.count &&
           !slice_equal(log_story_get_hash(story, count), hash)) {
        count++;
    }
    SIM_REQUIRE(slice_equal(log_story_get_hash(story, count), hash) && index->n_changes <= count &&
                    (index->n_changes > 0) == (count > 0),
                "%s gave the wrong index", get->group);
    for (size_t i = 0; i < index->n_changes; i++) {
        const struct index_change *made = &story->indexes.items[count - index->n_changes + i];
        SIM_REQUIRE(made->is_delta == (i > 0) &&
                        slice_equal(made->hash, slice_from_field(index->changes[i]->hash)) &&
                        slice_equal(made->blob, slice_from_field(index->changes[i]->blob)),
                    "%s gave an index that is not a full one and its deltas", get->group);
        client->sim->situations[SITUATION_INDEX_OUTLIVED_TRIM] +=
            made->offset < story->oldest_offset;
    }
}

static void check_refused_get(struct client *client, const void *request,
                              const struct status *status)
{
    const Flotilla__V1__GetIndexRequest *get = request;
    SIM_REQUIRE(status->reason == REASON_COMPACTED && get->place_case != 0 &&
                    get->offset < client_get_log_story(client)->oldest_offset,
                "a read of an index got %s: %s", reason_get_name(status->reason), status->message);
}

const struct operation log_get_index = {"get index", 3,         ON_LOG,
                                        start_get,   check_get, check_refused_get};
