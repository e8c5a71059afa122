/* Credentials and rights as a protocol: what each node accepts, and when, through faults. */
#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/access/access_routes.h"
#include "groups/routing/access/passwords.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/feed_call.h"

enum { PATIENCE_MS = 5 * SCRIPT_ELECTION_MS, NODE_COUNT = 4, ROUND_COUNT = 12 };

#define PASSWORD "open sesame"

/* An administrator's, once authentication is on. */
static struct login root;

/* The login outlives the call. */
static struct outcome *as(const struct login *login, struct outcome *started)
{
    started->call.route.login = login;
    return started;
}

static const void *administer(struct sim *sim, uint64_t node, route_handler *handler,
                              const ProtobufCMessage *request)
{
    return script_succeed(sim, as(&root, script_call(sim, node, handler, request)), PATIENCE_MS);
}

static struct login create_token(struct sim *sim, uint64_t node, char *user, char *name)
{
    Flotilla__V1__CreateTokenRequest create = FLOTILLA__V1__CREATE_TOKEN_REQUEST__INIT;
    create.user = user;
    create.name = name;
    const Flotilla__V1__CreateTokenResponse *created =
        administer(sim, node, route_access_create_token, &create.base);
    return (struct login){.token = slice_from_text(created->token)};
}

static const Flotilla__V1__RevokeTokenResponse *revoke_token(struct sim *sim, uint64_t node,
                                                             char *name)
{
    Flotilla__V1__RevokeTokenRequest revoke = FLOTILLA__V1__REVOKE_TOKEN_REQUEST__INIT;
    revoke.user = "app";
    revoke.name = name;
    return administer(sim, node, route_access_revoke_token, &revoke.base);
}

/* The role `reader` has the read right on `default`, or nothing. */
static void set_reader(struct sim *sim, bool may_read)
{
    Flotilla__V1__Grant grant = FLOTILLA__V1__GRANT__INIT;
    grant.rights = (Flotilla__V1__Right[]){FLOTILLA__V1__RIGHT__RIGHT_READ};
    grant.n_rights = 1;
    grant.scope_case = FLOTILLA__V1__GRANT__SCOPE_KEYSPACE;
    grant.keyspace = "default";
    Flotilla__V1__AccessRole role = FLOTILLA__V1__ACCESS_ROLE__INIT;
    role.name = "reader";
    role.grants = (Flotilla__V1__Grant *[]){&grant};
    role.n_grants = may_read;
    Flotilla__V1__PutRoleRequest put = FLOTILLA__V1__PUT_ROLE_REQUEST__INIT;
    put.role = &role;
    administer(sim, 1, route_access_put_role, &put.base);
}

/* With the cheapest password that may be. */
static void put_user(struct sim *sim, char *name, char *role)
{
    uint8_t salt[PASSWORD_SALT_BYTES] = {(uint8_t)name[0]};
    uint8_t hash[PASSWORD_HASH_BYTES];
    password_hash(slice_from_text(PASSWORD), slice_make(salt, sizeof salt), PASSWORD_MIN_COST,
                  hash);
    Flotilla__V1__Credential password = FLOTILLA__V1__CREDENTIAL__INIT;
    password.kind = FLOTILLA__V1__CREDENTIAL_KIND__CREDENTIAL_KIND_PASSWORD;
    password.salt = (ProtobufCBinaryData){sizeof salt, salt};
    password.hash = (ProtobufCBinaryData){sizeof hash, hash};
    password.cost = PASSWORD_MIN_COST;
    Flotilla__V1__User user = FLOTILLA__V1__USER__INIT;
    user.name = name;
    user.roles = &role;
    user.n_roles = 1;
    user.credentials = (Flotilla__V1__Credential *[]){&password};
    user.n_credentials = 1;
    Flotilla__V1__PutUserRequest put = FLOTILLA__V1__PUT_USER_REQUEST__INIT;
    put.user = &user;
    administer(sim, 1, route_access_put_user, &put.base);
}

static void lock_down(struct sim *sim)
{
    set_reader(sim, true);
    put_user(sim, "root", "admin");
    put_user(sim, "app", "reader");
    root = create_token(sim, 1, "root", "main");
    Flotilla__V1__EnableAuthenticationRequest enable =
        FLOTILLA__V1__ENABLE_AUTHENTICATION_REQUEST__INIT;
    administer(sim, 1, route_access_enable_authentication, &enable.base);
}

/* It needs no quorum, so only the check can refuse it. */
static struct outcome *ask_who(struct sim *sim, uint64_t node, const struct login *login)
{
    Flotilla__V1__GetCallerRequest who = FLOTILLA__V1__GET_CALLER_REQUEST__INIT;
    return as(login, script_call(sim, node, route_access_get_caller, &who.base));
}

#define assert_answer(sim, outcome, reason) \
    assert_string_equal(reason_get_name(script_await(sim, outcome)), reason)

static bool is_confirmed(const Flotilla__V1__RevokeTokenResponse *revoked,
                         const struct sim_node *node)
{
    for (size_t i = 0; i < revoked->n_unconfirmed_nodes; i++) {
        if (strcmp(revoked->unconfirmed_nodes[i], node->name) == 0) {
            return false;
        }
    }
    return true;
}

SCRIPT(a_revoked_token_is_refused_by_each_node_that_confirmed_and_later_by_all, NODE_COUNT)
{
    lock_down(sim);
    size_t unconfirmed_count = 0;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        struct login token = create_token(sim, 1 + rng_below(&sim->rng, NODE_COUNT), "app", "t");
        for (uint64_t node = 1; node <= NODE_COUNT; node++) {
            assert_answer(sim, ask_who(sim, node, &token), "OK");
        }
        uint64_t victim = 1 + rng_below(&sim->rng, NODE_COUNT);
        if (round % 3 == 1) {
            script_isolate(sim, victim);
        } else if (round % 3 == 2) {
            node_crash(script_node(sim, victim));
        }
        const Flotilla__V1__RevokeTokenResponse *revoked =
            revoke_token(sim, victim % NODE_COUNT + 1, "t");
        unconfirmed_count += revoked->n_unconfirmed_nodes;
        for (uint64_t node = 1; node <= NODE_COUNT; node++) {
            if (is_confirmed(revoked, script_node(sim, node))) {
                assert_answer(sim, ask_who(sim, node, &token), "UNAUTHENTICATED");
            }
        }
        script_heal(sim);
        if (!script_node(sim, victim)->running) {
            node_start(script_node(sim, victim));
        }
        script_settle(sim);
        assert_answer(sim, ask_who(sim, victim, &token), "UNAUTHENTICATED");
    }
    assert_int_equal(unconfirmed_count, ROUND_COUNT / 3 * 2);
}

/* Its stored state is from before all of that, and it replays the rest from its log. */
SCRIPT(a_node_that_restarts_alone_knows_its_users_and_at_no_moment_forgets_a_revocation, 3)
{
    lock_down(sim);
    struct login kept = create_token(sim, 1, "app", "kept");
    struct login revoked = create_token(sim, 1, "app", "revoked");
    revoke_token(sim, 1, "revoked");
    sim_run_for(sim, 200);
    for (uint64_t node = 1; node <= 3; node++) {
        node_crash(script_node(sim, node));
    }
    /* So that it must read the entries back, one part after another. */
    sim->scenario.tuning.raft.max_cached_bytes = 1;
    node_start(script_node(sim, 2));
    struct outcome *early[100];
    for (size_t i = 0; i < COUNT_OF(early); i++) {
        early[i] = ask_who(sim, 2, i % 2 == 0 ? &revoked : NULL);
        script_run_events(sim, 1);
    }
    for (size_t i = 0; i < COUNT_OF(early); i++) {
        assert_int_not_equal(script_await(sim, early[i]), REASON_OK);
    }
    struct login password = {.user = "root", .password = slice_from_text(PASSWORD)};
    assert_answer(sim, ask_who(sim, 2, &revoked), "UNAUTHENTICATED");
    assert_answer(sim, ask_who(sim, 2, &kept), "OK");
    assert_answer(sim, ask_who(sim, 2, &password), "OK");
    node_start(script_node(sim, 1));
    node_start(script_node(sim, 3));
}

/* ---- Streams ---- */

struct follower {
    struct feed_caller feed;
    bool has_asked;
    bool saw_public;
    bool saw_secret;
    enum reason end;
};

static const Flotilla__V1__SubscribeRequest *select_default(struct feed_caller *feed,
                                                            struct arena *arena)
{
    struct follower *follower = CONTAINER_OF(feed, struct follower, feed);
    if (follower->has_asked) {
        return NULL;
    }
    follower->has_asked = true;
    Flotilla__V1__SubscribeRequest *request =
        message_create(&flotilla__v1__subscribe_request__descriptor, arena);
    request->add = ARENA_NEW(arena, Flotilla__V1__Selection *);
    request->add[request->n_add++] = message_create(&flotilla__v1__selection__descriptor, arena);
    request->add[0]->target_case = FLOTILLA__V1__SELECTION__TARGET_KEYSPACE;
    request->add[0]->keyspace = "";
    return request;
}

static bool take_response(struct feed_caller *feed, struct slice response)
{
    struct follower *follower = CONTAINER_OF(feed, struct follower, feed);
    follower->saw_public |= memmem(response.data, response.size, "public", 6) != NULL;
    follower->saw_secret |= memmem(response.data, response.size, "secret", 6) != NULL;
    return true;
}

static void take_end(struct feed_caller *feed, const struct status *status)
{
    CONTAINER_OF(feed, struct follower, feed)->end = status->reason;
}

static void write_as_root(struct sim *sim, const char *value)
{
    script_succeed(sim, as(&root, script_put(sim, 1, "k", value)), PATIENCE_MS);
    sim_run_for(sim, 500);
}

SCRIPT(a_stream_on_any_node_ends_before_it_shows_a_write_that_followed_the_loss_of_its_right,
       NODE_COUNT)
{
    lock_down(sim);
    struct login token = create_token(sim, 1, "app", "t");
    for (int loses_token = 0; loses_token <= 1; loses_token++) {
        set_reader(sim, true);
        struct outcome *who = ask_who(sim, 1, &token);
        assert_answer(sim, who, "OK");
        struct follower followers[NODE_COUNT];
        for (size_t i = 0; i < NODE_COUNT; i++) {
            followers[i] = (struct follower){
                .feed = {select_default, take_response, take_end, who->call.route.caller}};
            feed_call_open(script_node(sim, i + 1), &followers[i].feed);
        }
        sim_run_for(sim, 500);
        write_as_root(sim, "public");
        if (loses_token) {
            revoke_token(sim, 1, "t");
        } else {
            set_reader(sim, false);
        }
        write_as_root(sim, "secret");
        for (size_t i = 0; i < NODE_COUNT; i++) {
            assert_true(followers[i].saw_public && !followers[i].saw_secret);
            assert_int_equal(followers[i].end,
                             loses_token ? REASON_UNAUTHENTICATED : REASON_PERMISSION_DENIED);
        }
    }
}

/* ---- Passwords ---- */

static struct outcome *ask_first_loop(struct sim *sim, const struct login *login)
{
    struct rng rng = sim->rng;
    size_t loop_count = script_node(sim, 1)->loop_count;
    while (rng_below(&rng, loop_count) != 0) {
        sim->rng = rng;
    }
    return ask_who(sim, 1, login);
}

SCRIPT(a_guesser_learns_nothing_without_waiting_and_shuts_nobody_else_out, 3)
{
    lock_down(sim);
    uint64_t proven_id = 0;
    struct login right = {.user = "app", .password = slice_from_text(PASSWORD), .remote_host = "a"};
    struct login connected = right;
    connected.proven_id = &proven_id;
    assert_answer(sim, ask_first_loop(sim, &connected), "OK");

    struct login elsewhere = right;
    elsewhere.remote_host = "b";
    struct login neighbour = right;
    neighbour.user = "root";
    struct login guesses[20];
    struct outcome *guessed[COUNT_OF(guesses)];
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        guesses[i] = right;
        guesses[i].password = slice_make("abcdefghijklmnopqrstuvwxyz", i + 1);
        guessed[i] = ask_first_loop(sim, &guesses[i]);
    }
    struct outcome *lucky_guess = ask_first_loop(sim, &right);
    struct outcome *others[] = {ask_first_loop(sim, &connected), ask_first_loop(sim, &elsewhere),
                                ask_first_loop(sim, &neighbour)};
    assert_answer(sim, lucky_guess, "OVERLOADED");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_answer(sim, others[i], "OK");
    }
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        assert_answer(sim, guessed[i],
                      i < PASSWORDS_MAX_QUEUED_BY_USER ? "UNAUTHENTICATED" : "OVERLOADED");
    }
    assert_answer(sim, ask_first_loop(sim, &right), "OK");
}

SCRIPT(a_crash_at_any_step_of_a_password_check_ends_its_call, 3)
{
    lock_down(sim);
    struct login first = {.user = "app", .password = slice_from_text("wrong")};
    struct login second = {.user = "root", .password = slice_from_text("wrong")};
    for (uint64_t steps = 0; steps < 24; steps += 3) {
        struct outcome *calls[] = {ask_first_loop(sim, &first), ask_first_loop(sim, &second)};
        script_run_events(sim, steps);
        node_crash(script_node(sim, 1));
        assert_true(calls[0]->answered && calls[0]->reason != REASON_OK);
        assert_true(calls[1]->answered && calls[1]->reason != REASON_OK);
        node_start(script_node(sim, 1));
        script_settle(sim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_revoked_token_is_refused_by_each_node_that_confirmed_and_later_by_all),
        cmocka_unit_test(
            a_node_that_restarts_alone_knows_its_users_and_at_no_moment_forgets_a_revocation),
        cmocka_unit_test(
            a_stream_on_any_node_ends_before_it_shows_a_write_that_followed_the_loss_of_its_right),
        cmocka_unit_test(a_guesser_learns_nothing_without_waiting_and_shuts_nobody_else_out),
        cmocka_unit_test(a_crash_at_any_step_of_a_password_check_ends_its_call),
    };
    return cmocka_run_group_tests_name("access", tests, NULL, NULL);
}
