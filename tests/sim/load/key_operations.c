/* Puts, gets, compare-and-swaps, batches and scans of keys that are never deleted. */
#include <inttypes.h>

#include "groups/common/token.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/load/operations.h"

static struct sim_key *get_key(struct client *client)
{
    return &client->load->keys[client->target];
}

static Flotilla__V1__PutRequest *make_put(struct client *client, struct sim_key *key)
{
    Flotilla__V1__PutRequest *put = CLIENT_NEW(client, put_request);
    put->keyspace = (char *)key->keyspace;
    put->key = field_from_text(key->object.name);
    put->value = client_add_write(client, &key->object);
    put->return_previous = true;
    return put;
}

static Flotilla__V1__GetRequest *make_get(struct client *client, struct sim_key *key)
{
    Flotilla__V1__GetRequest *get = CLIENT_NEW(client, get_request);
    get->keyspace = (char *)key->keyspace;
    get->key = field_from_text(key->object.name);
    client->floors[key - client->load->keys] = key->object.floor;
    return get;
}

/* Returns the version, which is zero for a missing key. */
static uint64_t see(struct client *client, struct sim_key *key, const Flotilla__V1__KeyValue *item)
{
    if (item == NULL) {
        return 0;
    }
    history_see(&client->load->history, &key->object, item->version, slice_from_field(item->value));
    SIM_REQUIRE((item->version > key->top_version) == (item->mod_revision > key->top_revision) &&
                    (item->version < key->top_version) == (item->mod_revision < key->top_revision),
                "%s: version %" PRIu64 " has revision %" PRIu64 ", and %" PRIu64 " has %" PRIu64,
                key->object.name, item->version, item->mod_revision, key->top_version,
                key->top_revision);
    key->top_version = MAX(key->top_version, item->version);
    key->top_revision = MAX(key->top_revision, item->mod_revision);
    return item->version;
}

static uint64_t see_latest(struct client *client, struct sim_key *key,
                           const Flotilla__V1__KeyValue *item)
{
    uint64_t version = see(client, key, item);
    history_see_latest(&key->object, version, client->floors[key - client->load->keys]);
    return version;
}

static uint64_t acknowledge(struct client *client, struct sim_key *key, uint64_t write_id,
                            const Flotilla__V1__PutResponse *put)
{
    uint64_t version = see(client, key, put->previous) + 1;
    history_acknowledge(&client->load->history, write_id, version);
    return version;
}

/* ---- Put and get ---- */

static void start_put(struct client *client)
{
    Flotilla__V1__PutRequest *put = make_put(client, get_key(client));
    put->request_id = client_make_request_id(client);
    client_send(client, route_kv_put, &put->base);
}

static uint64_t read_group_id(ProtobufCBinaryData bytes)
{
    struct token token;
    struct status status;
    SIM_REQUIRE(token_decode(slice_from_field(bytes), &token, &status), "a token is damaged");
    return token.group_id;
}

static void check_put(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__PutResponse *put = response;
    struct sim_key *key = get_key(client);
    bookmark_set(&key->bookmark, put->token, acknowledge(client, key, client->writes[0], put));
    struct earlier_put *earlier = &key->earlier_put;
    if (client->has_request_id && (earlier->request.size == 0 || client_draw(client, 10))) {
        buffer_assign(&earlier->request, message_pack(request, &client->call.arena));
        earlier->write_id = client->writes[0];
        earlier->group_id = read_group_id(put->token);
    }
}

const struct operation key_put = {"put", 40, ON_KEY, start_put, check_put, NULL};

/* As a client would that never got the answer, and comes back after a long time. */
static void start_repeat(struct client *client)
{
    const struct earlier_put *earlier = &get_key(client)->earlier_put;
    if (earlier->request.size == 0) {
        client_continue(client, &key_put);
        return;
    }
    client->floors[0] = earlier->write_id;
    client->floors[1] = earlier->group_id;
    client_send(client, route_kv_put,
                message_unpack(&flotilla__v1__put_request__descriptor,
                               buffer_slice(&earlier->request), &client->call.arena));
}

static void check_repeat(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__PutResponse *put = response;
    acknowledge(client, get_key(client), client->floors[0], put);
    client->sim->situations[SITUATION_RETRY_AT_NEW_OWNER] +=
        read_group_id(put->token) != client->floors[1];
}

const struct operation key_repeat = {"repeat", 6, ON_KEY, start_repeat, check_repeat, NULL};

static void start_get(struct client *client)
{
    Flotilla__V1__GetRequest *get = make_get(client, get_key(client));
    get->consistency = client_draw_consistency(client);
    client_send(client, route_kv_get, &get->base);
}

static void start_stale_get(struct client *client)
{
    struct sim_key *key = get_key(client);
    Flotilla__V1__GetRequest *get = make_get(client, key);
    get->consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
    client->floors[client->target] =
        client_make_read_stale(client, &key->bookmark, &get->tokens, &get->n_tokens);
    client_send(client, route_kv_get, &get->base);
}

static void check_get(struct client *client, const void *request, const void *response)
{
    struct sim_key *key = get_key(client);
    uint64_t version = see_latest(client, key, ((const Flotilla__V1__GetResponse *)response)->item);
    if (((const Flotilla__V1__GetRequest *)request)->consistency ==
            FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE &&
        version < key->object.floor) {
        SIM_REACH(client->sim, READ_WAS_STALE);
    }
}

const struct operation key_get = {"get", 50, ON_KEY, start_get, check_get, NULL};
const struct operation key_stale_get = {"stale get", 10, ON_KEY, start_stale_get, check_get, NULL};

/* ---- Compare and swap ---- */

static Flotilla__V1__Operation **make_operations(struct client *client, size_t count)
{
    Flotilla__V1__Operation **list =
        ARENA_ARRAY(&client->call.arena, Flotilla__V1__Operation *, count);
    for (size_t i = 0; i < count; i++) {
        list[i] = CLIENT_NEW(client, operation);
    }
    return list;
}

static void start_swap(struct client *client)
{
    struct sim_key *key = get_key(client);
    Flotilla__V1__Compare *compare = CLIENT_NEW(client, compare);
    compare->key = field_from_text(key->object.name);
    compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_VERSION;
    compare->version = key->object.floor;

    Flotilla__V1__TxnRequest *txn = CLIENT_NEW(client, txn_request);
    txn->keyspace = (char *)key->keyspace;
    txn->request_id = client_make_request_id(client);
    txn->n_compares = txn->n_then_operations = txn->n_else_operations = 1;
    txn->compares = ARENA_NEW(&client->call.arena, Flotilla__V1__Compare *);
    txn->compares[0] = compare;
    txn->then_operations = make_operations(client, 1);
    txn->then_operations[0]->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
    txn->then_operations[0]->put = make_put(client, key);
    txn->else_operations = make_operations(client, 1);
    txn->else_operations[0]->kind_case = FLOTILLA__V1__OPERATION__KIND_GET;
    txn->else_operations[0]->get = make_get(client, key);
    client_send(client, route_kv_txn, &txn->base);
}

static void check_swap(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__TxnResponse *txn = response;
    struct sim_key *key = get_key(client);
    uint64_t expected = ((const Flotilla__V1__TxnRequest *)request)->compares[0]->version;
    uint64_t found = 0;
    if (txn->succeeded) {
        found = acknowledge(client, key, client->writes[0], txn->results[0]->put) - 1;
        bookmark_set(&key->bookmark, txn->token, found + 1);
    } else {
        found = see_latest(client, key, txn->results[0]->get->item);
        history_refuse(&client->load->history, client->writes[0]);
        SIM_REACH(client->sim, CONDITION_FAILED);
    }
    SIM_REQUIRE(txn->succeeded == (found == expected),
                "%s: a swap that expected %" PRIu64 " found %" PRIu64 " and took the wrong branch",
                key->object.name, expected, found);
}

const struct operation key_swap = {"swap", 20, ON_KEY, start_swap, check_swap, NULL};

/* ---- Several keys of the target's keyspace ---- */

static struct sim_key *find_key(struct client *client, ProtobufCBinaryData name)
{
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        struct sim_key *key = &client->load->keys[i];
        if (slice_equal(slice_from_field(name), slice_from_text(key->object.name))) {
            return key;
        }
    }
    sim_fail("a key was read that nobody wrote");
}

static bool shares_keyspace(struct client *client, const struct sim_key *key)
{
    return strcmp(key->keyspace, get_key(client)->keyspace) == 0;
}

static void start_batch(struct client *client)
{
    Flotilla__V1__BatchRequest *batch = CLIENT_NEW(client, batch_request);
    batch->keyspace = (char *)get_key(client)->keyspace;
    batch->operations = make_operations(client, LOAD_KEY_COUNT);
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        struct sim_key *key = &client->load->keys[i];
        if (!shares_keyspace(client, key)) {
            continue;
        }
        Flotilla__V1__Operation *operation = batch->operations[batch->n_operations++];
        if (client_draw(client, 70)) {
            operation->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
            operation->put = make_put(client, key);
            operation->put->request_id = client_make_request_id(client);
        } else {
            operation->kind_case = FLOTILLA__V1__OPERATION__KIND_GET;
            operation->get = make_get(client, key);
        }
    }
    client_send(client, route_kv_batch, &batch->base);
}

static void check_batch(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__BatchRequest *batch = request;
    const Flotilla__V1__BatchResponse *results = response;
    SIM_REQUIRE(results->n_results == batch->n_operations, "a batch lacks results");
    const uint64_t *write_id = client->writes;
    for (size_t i = 0; i < batch->n_operations; i++) {
        const Flotilla__V1__Operation *operation = batch->operations[i];
        const Flotilla__V1__OperationResult *result = results->results[i];
        bool failed = result->kind_case == FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR;
        if (operation->kind_case == FLOTILLA__V1__OPERATION__KIND_GET) {
            if (!failed) {
                see_latest(client, find_key(client, operation->get->key), result->get->item);
            }
        } else if (failed) {
            client_fail_write(client, *write_id++, client_read_error(result->error));
        } else {
            acknowledge(client, find_key(client, operation->put->key), *write_id++, result->put);
        }
    }
}

const struct operation key_batch = {"batch", 12, ON_KEY, start_batch, check_batch, NULL};

/* A transaction needs one unit, which only the keyspace `default` is. */
static void start_put_together(struct client *client)
{
    Flotilla__V1__TxnRequest *txn = CLIENT_NEW(client, txn_request);
    txn->request_id = client_make_request_id(client);
    txn->then_operations = make_operations(client, LOAD_KEY_COUNT);
    for (struct sim_key *key = client->load->keys; key < client->load->keys + LOAD_KEY_COUNT;
         key++) {
        if (key->keyspace[0] == '\0') {
            Flotilla__V1__Operation *operation = txn->then_operations[txn->n_then_operations++];
            operation->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
            operation->put = make_put(client, key);
        }
    }
    client_send(client, route_kv_txn, &txn->base);
}

static void check_put_together(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__TxnRequest *txn = request;
    for (size_t i = 0; i < txn->n_then_operations; i++) {
        acknowledge(client, find_key(client, txn->then_operations[i]->put->key), client->writes[i],
                    ((const Flotilla__V1__TxnResponse *)response)->results[i]->put);
    }
}

const struct operation key_put_together = {"put together",     10,  ON_KEY, start_put_together,
                                           check_put_together, NULL};

static void ask_for_page(struct client *client)
{
    Flotilla__V1__ScanRequest *scan = CLIENT_NEW(client, scan_request);
    scan->keyspace = (char *)get_key(client)->keyspace;
    scan->prefix = field_from_text("key");
    scan->consistency = client_draw_consistency(client);
    scan->reverse = client->reverse;
    scan->limit = client_draw(client, 50) ? 0 : rng_between(&client->sim->rng, 1, 2);
    scan->page_token = slice_to_field(buffer_slice(&client->page_token));
    client_send(client, route_kv_scan, &scan->base);
}

static void start_scan(struct client *client)
{
    client->reverse = client_draw(client, 50);
    client->scanned_count = 0;
    buffer_clear(&client->page_token);
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        client->floors[i] = client->load->keys[i].object.floor;
    }
    ask_for_page(client);
}

/* Goes on to the item, or to the end if it is NULL. The keys on the way were not found. */
static void scan_to(struct client *client, const Flotilla__V1__KeyValue *item)
{
    const struct sim_key *found = item != NULL ? find_key(client, item->key) : NULL;
    while (client->scanned_count < LOAD_KEY_COUNT) {
        size_t i = client->scanned_count++;
        struct sim_key *key = &client->load->keys[client->reverse ? LOAD_KEY_COUNT - 1 - i : i];
        if (shares_keyspace(client, key)) {
            see_latest(client, key, key == found ? item : NULL);
        }
        if (key == found) {
            return;
        }
    }
    SIM_REQUIRE(item == NULL, "a scan is out of order");
}

static const struct operation next_page;

static void check_scan(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__ScanResponse *page = response;
    client->sim->situations[SITUATION_SCAN_WENT_ON] += client->page_token.size > 0;
    for (size_t i = 0; i < page->n_items; i++) {
        scan_to(client, page->items[i]);
    }
    if (page->next_page_token.len == 0) {
        scan_to(client, NULL);
    } else {
        buffer_assign(&client->page_token, slice_from_field(page->next_page_token));
        client_continue(client, &next_page);
    }
}

/* The history is short, clients compact it, and splits and merges cut it off. */
static void allow_compacted(struct client *client, const void *request, const struct status *status)
{
    (void)client;
    (void)request;
    SIM_REQUIRE(status->reason == REASON_COMPACTED, "a later page got %s: %s",
                reason_get_name(status->reason), status->message);
}

static const struct operation next_page = {"next page",  0,          ON_KEY,
                                           ask_for_page, check_scan, allow_compacted};
const struct operation key_scan = {"scan", 8, ON_KEY, start_scan, check_scan, NULL};

/* A shard's revision is at least the version of any of its keys. */
static void start_compact(struct client *client)
{
    struct sim_key *key = get_key(client);
    Flotilla__V1__CompactRequest *compact = CLIENT_NEW(client, compact_request);
    compact->keyspace = (char *)key->keyspace;
    compact->key = field_from_text(key->object.name);
    compact->revision = key->object.floor + 1;
    client_send(client, route_kv_compact, &compact->base);
}

const struct operation key_compact = {"compact", 2, ON_KEY, start_compact, NULL, NULL};
