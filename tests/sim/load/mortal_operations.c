/* Keys with a ttl or a lease: none may expire early, or come back once it is gone. */
#include <stdio.h>

#include "groups/routing/kv_routes.h"
#include "tests/sim/load/operations.h"

/* Clocks count whole milliseconds, and each change of leader may round one up. */
enum { ROUNDING_US = 10000 };

static struct mortal *get_mortal(struct client *client)
{
    return &client->load->mortals.items[client->target];
}

static ProtobufCBinaryData copy_key(struct client *client)
{
    return slice_to_field(
        arena_copy(&client->call.arena, slice_from_text(get_mortal(client)->key)));
}

static void add_mortal(struct client *client)
{
    struct sim *sim = client->sim;
    struct mortal mortal = {
        .keyspace = client_draw(client, 70) ? SHARDED_KEYSPACE : "",
        .ttl_ms = rng_between(&sim->rng, 50, 2 * sim->scenario.tuning.timing.election_max_ms),
    };
    client->target = client->load->mortals.count;
    snprintf(mortal.key, sizeof mortal.key, "mortal%u", (uint16_t)client->target);
    VECTOR_PUSH(&client->load->mortals, mortal);
}

static void require_not_early(const struct mortal *mortal)
{
    SIM_REQUIRE(mortal->doomed || mortal->gone_us == 0 ||
                    mortal->gone_us + ROUNDING_US >= mortal->safe_until_us,
                "%s expired early", mortal->key);
}

/* The operation under way has given it its full time, counted on the fastest clock there is. */
static void extend_life(struct client *client)
{
    struct mortal *mortal = get_mortal(client);
    uint64_t life_us =
        mortal->ttl_ms * US_PER_MS * 1000000 / (1000000 + client->sim->scenario.max_drift_ppm);
    mortal->safe_until_us = MAX(mortal->safe_until_us, client->started_us + life_us);
    if (mortal->first_until_us == 0) {
        mortal->first_until_us = client->sim->now_us + 2 * life_us;
    }
    require_not_early(mortal);
}

static void see_gone(struct client *client)
{
    struct mortal *mortal = get_mortal(client);
    if (mortal->gone_us == 0) {
        mortal->gone_us = client->sim->now_us;
    }
    require_not_early(mortal);
}

static void check_lease_not_found(struct client *client, const void *request,
                                  const struct status *status)
{
    (void)request;
    SIM_REQUIRE(status->reason == REASON_NOT_FOUND, "a call on a lease got %s: %s",
                reason_get_name(status->reason), status->message);
    see_gone(client);
}

/* ---- Birth ---- */

static void start_put(struct client *client)
{
    const struct mortal *mortal = get_mortal(client);
    Flotilla__V1__PutRequest *put = CLIENT_NEW(client, put_request);
    put->keyspace = mortal->keyspace;
    put->key = copy_key(client);
    put->lease = mortal->lease;
    put->ttl_ms = mortal->lease == 0 ? mortal->ttl_ms : 0;
    put->request_id = client_make_request_id(client);
    client_send(client, route_kv_put, &put->base);
}

static void check_put(struct client *client, const void *request, const void *response)
{
    (void)request;
    (void)response;
    get_mortal(client)->put = true;
    if (get_mortal(client)->lease == 0) {
        extend_life(client);
    }
}

static void start_put_with_ttl(struct client *client)
{
    add_mortal(client);
    start_put(client);
}

const struct operation mortal_put_with_ttl = {
    "put with ttl", 2, ON_CLUSTER, start_put_with_ttl, check_put, NULL,
};

static void start_grant(struct client *client)
{
    add_mortal(client);
    Flotilla__V1__GrantLeaseRequest *grant = CLIENT_NEW(client, grant_lease_request);
    grant->keyspace = get_mortal(client)->keyspace;
    grant->key = copy_key(client);
    grant->ttl_ms = get_mortal(client)->ttl_ms;
    grant->request_id = client_make_request_id(client);
    client_send(client, route_kv_grant_lease, &grant->base);
}

static void check_grant(struct client *client, const void *request, const void *response)
{
    (void)request;
    static const struct operation put_with_lease = {
        "put with lease", 0, ON_MORTAL, start_put, check_put, check_lease_not_found,
    };
    get_mortal(client)->lease = ((const Flotilla__V1__GrantLeaseResponse *)response)->lease->id;
    extend_life(client);
    client_continue(client, &put_with_lease);
}

const struct operation mortal_grant_lease = {"grant",     3,           ON_CLUSTER,
                                             start_grant, check_grant, NULL};

/* ---- Life ---- */

static void start_get(struct client *client)
{
    Flotilla__V1__GetRequest *get = CLIENT_NEW(client, get_request);
    get->keyspace = get_mortal(client)->keyspace;
    get->key = copy_key(client);
    client->floors[0] = get_mortal(client)->put;
    client->floors[1] = get_mortal(client)->gone_us;
    client_send(client, route_kv_get, &get->base);
}

static void check_get(struct client *client, const void *request, const void *response)
{
    (void)request;
    struct mortal *mortal = get_mortal(client);
    bool was_put = client->floors[0] != 0;
    bool was_gone = client->floors[1] != 0;
    mortal->found_last = ((const Flotilla__V1__GetResponse *)response)->found;
    if (mortal->found_last) {
        SIM_REQUIRE(!was_gone, "%s came back", mortal->key);
        if (mortal->safe_until_us > mortal->first_until_us) {
            SIM_REACH(client->sim, LEASE_RENEWED);
        }
    } else if (was_put) {
        see_gone(client);
        client->sim->situations[SITUATION_KEY_EXPIRED] += !mortal->doomed;
    }
}

const struct operation mortal_get = {"get mortal", 12, ON_MORTAL, start_get, check_get, NULL};

static void start_renew(struct client *client)
{
    if (get_mortal(client)->lease == 0) {
        client_continue(client, &mortal_get);
        return;
    }
    Flotilla__V1__KeepLeaseAliveRequest *renew = CLIENT_NEW(client, keep_lease_alive_request);
    renew->keyspace = get_mortal(client)->keyspace;
    renew->key = copy_key(client);
    renew->id = get_mortal(client)->lease;
    client_send(client, route_kv_keep_lease_alive, &renew->base);
}

static void check_renew(struct client *client, const void *request, const void *response)
{
    (void)request;
    (void)response;
    extend_life(client);
}

const struct operation mortal_renew = {
    "renew", 12, ON_MORTAL, start_renew, check_renew, check_lease_not_found,
};

/* ---- Death ---- */

/* It holds only this key, but in a hashed keyspace it reaches every shard. */
static Flotilla__V1__KeyRange *make_range(struct client *client)
{
    Flotilla__V1__KeyRange *range = CLIENT_NEW(client, key_range);
    range->start = range->end = slice_to_field(arena_copy(
        &client->call.arena, slice_make(get_mortal(client)->key, sizeof get_mortal(client)->key)));
    range->start.len = strlen(get_mortal(client)->key);
    return range;
}

static void start_remove(struct client *client)
{
    struct mortal *mortal = get_mortal(client);
    if (!mortal->put) {
        client_continue(client, &mortal_get);
        return;
    }
    mortal->doomed = true;
    if (mortal->lease != 0) {
        Flotilla__V1__RevokeLeaseRequest *revoke = CLIENT_NEW(client, revoke_lease_request);
        revoke->keyspace = mortal->keyspace;
        revoke->key = copy_key(client);
        revoke->id = mortal->lease;
        revoke->request_id = client_make_request_id(client);
        client_send(client, route_kv_revoke_lease, &revoke->base);
    } else {
        Flotilla__V1__DeleteRequest *delete = CLIENT_NEW(client, delete_request);
        delete->keyspace = mortal->keyspace;
        delete->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
        delete->key = copy_key(client);
        if (client_draw(client, 70)) {
            delete->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_RANGE;
            delete->range = make_range(client);
        }
        delete->request_id = client_make_request_id(client);
        client_send(client, route_kv_delete, &delete->base);
    }
}

static void check_remove(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__DeleteResponse *delete = response;
    bool is_delete = get_mortal(client)->lease == 0;
    SIM_REQUIRE(!is_delete || delete->deleted <= 1, "%s was deleted twice",
                get_mortal(client)->key);
    if (!is_delete || delete->next_page_token.len == 0) {
        see_gone(client);
    }
}

const struct operation mortal_remove = {
    "remove", 4, ON_MORTAL, start_remove, check_remove, check_lease_not_found,
};
