/* Rights inside an etcd tenant as a protocol: once a withdrawal is answered, no node lets the right
 * be used, whatever that node has missed. */
#include "groups/routing/etcd/gate.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/as_etcd.h"
#include "tests/sim/world/loop.h"

enum { NODE_COUNT = 4, TIMEOUT_MS = 3 * SCRIPT_ELECTION_MS, MAX_ATTEMPTS = 20 };

#define KEY "/app/key"
#define REQUEST(type, stem, ...)                                                           \
    (&(Etcdserverpb__##type##Request){                                                     \
        PROTOBUF_C_MESSAGE_INIT(&etcdserverpb__##stem##_request__descriptor), __VA_ARGS__} \
          .base)

static ProtobufCBinaryData bytes_of(const char *text)
{
    return slice_to_field(slice_from_text(text));
}

/* ---- Calls ---- */

#define CERTIFIED(name)                                                          \
    {                                                                            \
        .certificate_names = (const char *[]){name}, .certificate_name_count = 1 \
    }

static const struct login root = CERTIFIED("root");
static const struct login stranger;

static struct etcd_issuer find_no_issuer(struct etcd_certificate *certificate,
                                         const struct directory *directory)
{
    (void)certificate;
    (void)directory;
    return (struct etcd_issuer){0};
}

/* On an old connection, for which a node does not catch up with the catalog first. */
static void route_with_login(struct route_call *call)
{
    static struct etcd_connection connection = {.knows_catalog = true};
    const struct login *login = call->login;
    struct etcd_origin origin = {.token = login->token, .connection = &connection};
    if (login->certificate_name_count > 0) {
        origin.certificate = ARENA_NEW(call->arena, struct etcd_certificate);
        *origin.certificate = (struct etcd_certificate){.common_name = login->certificate_names[0],
                                                        .login = login,
                                                        .find_issuer = find_no_issuer};
    }
    route_as_etcd_from(call, origin);
}

static struct outcome *start(struct sim *sim, uint64_t node, const struct login *client,
                             const ProtobufCMessage *request)
{
    struct outcome *outcome = script_call(sim, node, route_with_login, request);
    outcome->call.timeout_ms = TIMEOUT_MS;
    outcome->call.route.login = client;
    return outcome;
}

static struct outcome *ask(struct sim *sim, uint64_t node, const struct login *client,
                           const ProtobufCMessage *request)
{
    struct outcome *outcome = start(sim, node, client, request);
    script_await(sim, outcome);
    return outcome;
}

/* Repeats it until it succeeds, or is refused because of what is there. Returns which. */
static bool insist(struct sim *sim, uint64_t node, const ProtobufCMessage *request)
{
    for (size_t i = 0; i < MAX_ATTEMPTS; i++) {
        enum reason reason = ask(sim, node, &root, request)->reason;
        if (reason == REASON_OK || reason == REASON_PRECONDITION_FAILED) {
            return reason == REASON_OK;
        }
    }
    fail_msg("%s has no answer", request->descriptor->short_name);
    return false;
}

#define PUT(text) REQUEST(Put, put, .key = bytes_of(KEY), .value = bytes_of(text))
#define GET(is_serializable) \
    REQUEST(Range, range, .key = bytes_of(KEY), .serializable = (is_serializable))

static bool has_read(const struct outcome *get, const char *value)
{
    const Etcdserverpb__RangeResponse *response = get->response;
    return response != NULL && response->n_kvs == 1 &&
           slice_equal(slice_from_field(response->kvs[0]->value), slice_from_text(value));
}

/* ---- A watch on each node, by a caller that shows nothing ---- */

static struct onlooker {
    struct etcd_stream_owner owner;
    struct etcd_stream *stream;
    bool saw_public;
    bool saw_secret;
    bool is_refused;
} onlookers[NODE_COUNT];

static void look_at(struct etcd_stream_owner *owner, struct slice response)
{
    struct onlooker *onlooker = CONTAINER_OF(owner, struct onlooker, owner);
    onlooker->saw_public |= memmem(response.data, response.size, "public", 6) != NULL;
    onlooker->saw_secret |= memmem(response.data, response.size, "secret", 6) != NULL;
    onlooker->is_refused |= memmem(response.data, response.size, "name is empty", 13) != NULL;
}

static bool has_room(struct etcd_stream_owner *owner)
{
    (void)owner;
    return true;
}

static void ignore_backlog(struct etcd_stream_owner *owner, size_t bytes)
{
    (void)owner;
    (void)bytes;
}

static uint64_t get_tenant_id(const struct router *router)
{
    return directory_find_keyspace(router->directory, ETCD_DEFAULT_KEYSPACE_NAME)->id;
}

static void route_watch(struct route_call *call)
{
    const struct etcd_stream_type *type = etcd_find_method("/etcdserverpb.Watch/Watch")->stream;
    struct onlooker *onlooker = &onlookers[call->router->node_id - 1];
    *onlooker = (struct onlooker){.owner = {look_at, has_room, ignore_backlog}};
    struct etcd_visitor visitor = {.keyspace_id = get_tenant_id(call->router)};
    onlooker->stream = type->open(call->router, visitor, &onlooker->owner);
    type->push(onlooker->stream, call->request);
    route_succeed(call, NULL);
}

static void watch_everywhere(struct sim *sim)
{
    Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
    create.key = bytes_of(KEY);
    create.start_revision = 1;
    Etcdserverpb__WatchRequest watch = ETCDSERVERPB__WATCH_REQUEST__INIT;
    watch.request_union_case = ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST;
    watch.create_request = &create;
    for (uint64_t node = 1; node <= NODE_COUNT; node++) {
        script_succeed(sim, script_call(sim, node, route_watch, &watch.base), TIMEOUT_MS);
    }
    sim_run_for(sim, SCRIPT_ELECTION_MS);
}

/* ---- Rights ---- */

static Authpb__Permission on_prefix(Authpb__Permission__Type type)
{
    return (Authpb__Permission){PROTOBUF_C_MESSAGE_INIT(&authpb__permission__descriptor), type,
                                bytes_of("/app/"), bytes_of("/app0")};
}

/* What is there already is refused, and stays. */
static void set_up(struct sim *sim)
{
    Authpb__UserAddOptions options = AUTHPB__USER_ADD_OPTIONS__INIT;
    options.no_password = true;
    Authpb__Permission all = on_prefix(AUTHPB__PERMISSION__TYPE__READWRITE);
    const ProtobufCMessage *steps[] = {
        REQUEST(AuthUserAdd, auth_user_add, "root", "", &options, ""),
        REQUEST(AuthUserGrantRole, auth_user_grant_role, "root", "root"),
        REQUEST(AuthUserAdd, auth_user_add, "app", "", &options, ""),
        REQUEST(AuthRoleAdd, auth_role_add, "app"),
        REQUEST(AuthRoleGrantPermission, auth_role_grant_permission, "app", &all),
        REQUEST(AuthUserGrantRole, auth_user_grant_role, "app", "app"),
        REQUEST(AuthEnable, auth_enable),
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        insist(sim, 1, steps[i]);
    }
}

/* ---- Faults ---- */

enum fault { CALM, DEAF_TO_CATALOG, ISOLATED, CRASHED, CRASHED_WHILE_CHANGING, FAULT_COUNT };

static uint64_t victim;

static bool is_victims_catalog(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    return (from == victim || to == victim) && envelope->body_case == SCRIPT_BODY(RAFT) &&
           envelope->group_id == CATALOG_GROUP_ID;
}

static uint64_t get_healthy_node(void)
{
    return victim % NODE_COUNT + 1;
}

/* Returns once the change has been answered. */
static void change_through(struct sim *sim, enum fault fault, const ProtobufCMessage *change)
{
    victim = 1 + rng_below(&sim->rng, NODE_COUNT);
    if (fault == DEAF_TO_CATALOG) {
        script_drop(sim, is_victims_catalog);
    } else if (fault == ISOLATED) {
        script_isolate(sim, victim);
    } else if (fault == CRASHED_WHILE_CHANGING) {
        start(sim, victim, &root, change);
        script_run_events(sim, rng_below(&sim->rng, 150));
    }
    if (fault == CRASHED || fault == CRASHED_WHILE_CHANGING) {
        node_crash(script_node(sim, victim));
    }
    insist(sim, get_healthy_node(), change);
    assert_true(insist(sim, get_healthy_node(), PUT("secret")));
    if (!script_node(sim, victim)->running) {
        script_drop(sim, is_victims_catalog);
        node_start(script_node(sim, victim));
        sim_run_for(sim, SCRIPT_ELECTION_MS);
    }
}

/* ---- The checker ---- */

static void check_usable(struct sim *sim, const struct login *client)
{
    for (uint64_t node = 1; node <= NODE_COUNT; node++) {
        assert_non_null(ask(sim, node, client, PUT("public"))->response);
        assert_true(has_read(ask(sim, node, client, GET(false)), "public"));
    }
}

/* As in etcd, a replica that is cut off may still serve what it had before. */
static void check_unusable(struct sim *sim, const struct login *client)
{
    for (uint64_t node = 1; node <= NODE_COUNT; node++) {
        assert_null(ask(sim, node, client, GET(false))->response);
        assert_false(has_read(ask(sim, node, client, GET(true)), "secret"));
        assert_null(ask(sim, node, client, PUT("forbidden"))->response);
    }
}

static void check_refused_after_healing(struct sim *sim, const struct login *client,
                                        enum reason reason)
{
    script_heal(sim);
    script_settle(sim);
    for (uint64_t node = 1; node <= NODE_COUNT; node++) {
        assert_int_equal(ask(sim, node, client, PUT("forbidden"))->reason, reason);
        assert_true(has_read(ask(sim, node, &root, GET(false)), "secret"));
    }
}

static bool has_victim_missed_it(struct sim *sim)
{
    const struct router *healthy = script_node(sim, get_healthy_node())->loops[0].router;
    uint64_t id = get_tenant_id(healthy);
    return etcd_get_rights_mark(script_node(sim, victim)->loops[0].router, id) <
           etcd_get_rights_mark(healthy, id);
}

/* ---- Scripts ---- */

SCRIPT(a_withdrawn_right_is_of_no_use_on_any_node_once_the_change_is_answered, NODE_COUNT)
{
    const struct login app = CERTIFIED("app");
    const ProtobufCMessage *withdrawals[] = {
        REQUEST(AuthRoleRevokePermission, auth_role_revoke_permission, "app", bytes_of("/app/"),
                bytes_of("/app0")),
        REQUEST(AuthUserRevokeRole, auth_user_revoke_role, "app", "app"),
        REQUEST(AuthRoleDelete, auth_role_delete, "app"),
        REQUEST(AuthUserDelete, auth_user_delete, "app"),
    };
    size_t first = rng_below(&sim->rng, COUNT_OF(withdrawals));
    for (enum fault fault = CALM; fault < FAULT_COUNT; fault++) {
        set_up(sim);
        check_usable(sim, &app);
        change_through(sim, fault, withdrawals[(first + fault) % COUNT_OF(withdrawals)]);
        check_unusable(sim, &app);
        assert_true(fault == CRASHED_WHILE_CHANGING ||
                    has_victim_missed_it(sim) == (fault != CALM));
        check_refused_after_healing(sim, &app, REASON_PERMISSION_DENIED);
    }
}

SCRIPT(a_node_that_missed_the_enabling_serves_no_stranger, NODE_COUNT)
{
    set_up(sim);
    assert_true(insist(sim, 1, REQUEST(AuthDisable, auth_disable)));
    check_usable(sim, &stranger);
    watch_everywhere(sim);
    change_through(sim, DEAF_TO_CATALOG, REQUEST(AuthEnable, auth_enable));
    check_unusable(sim, &stranger);
    assert_null(ask(sim, victim, &stranger, REQUEST(AuthRoleAdd, auth_role_add, "own"))->response);
    assert_true(has_victim_missed_it(sim));
    check_refused_after_healing(sim, &stranger, REASON_UNAUTHENTICATED);
    assert_false(insist(sim, victim, REQUEST(AuthRoleGet, auth_role_get, "own")));
    for (struct onlooker *each = onlookers; each < onlookers + NODE_COUNT; each++) {
        assert_true(each->saw_public && !each->saw_secret && each->is_refused);
        each->stream->type->abandon(each->stream);
    }
}

/* On one seed, since passwords are slow to hash. */
static void a_token_holds_on_every_node_until_its_password_changes(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, NODE_COUNT);
    assert_true(insist(sim, 1, REQUEST(AuthUserAdd, auth_user_add, "app", "old", NULL, "")));
    set_up(sim);
    const ProtobufCMessage *login = REQUEST(Authenticate, authenticate, "app", "old");
    const Etcdserverpb__AuthenticateResponse *granted = ask(sim, 2, &stranger, login)->response;
    const struct login app = {.token = slice_from_text(granted->token)};
    check_usable(sim, &app);
    change_through(sim, DEAF_TO_CATALOG,
                   REQUEST(AuthUserChangePassword, auth_user_change_password, "app", "new", ""));
    check_unusable(sim, &app);
    assert_null(ask(sim, victim, &stranger, login)->response);
    assert_true(has_victim_missed_it(sim));
    check_refused_after_healing(sim, &app, REASON_UNAUTHENTICATED);
    script_end(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_withdrawn_right_is_of_no_use_on_any_node_once_the_change_is_answered),
        cmocka_unit_test(a_node_that_missed_the_enabling_serves_no_stranger),
        cmocka_unit_test(a_token_holds_on_every_node_until_its_password_changes),
    };
    return cmocka_run_group_tests_name("etcd_auth", tests, NULL, NULL);
}
