/* Shows how a router follows its catalog, admits nodes and announces its own. The test stands in
 * for the host, around a real catalog machine. */
#include <stdio.h>

#include "base/checksum.h"
#include "flotilla/peer/v1/survivor.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admission.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/router_tuning.h"
#include "tests/support/memory_engine.h"
#include "tests/support/unit.h"

typedef Flotilla__Disk__V1__Admission Admission;
typedef Flotilla__Disk__V1__CatalogCommand Command;
typedef Flotilla__Disk__V1__CatalogNode Node;

#define NEW(name) message_create(&flotilla__disk__v1__##name##__descriptor, &world.arena)
#define ACTION(name) FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_##name

enum { FOUNDER_COUNT = 3, MAX_ID = 16, SILENT_MS = 100, LONG_MS = 2000 };

/* A request, or a promised call. */
struct errand {
    uint64_t due_ms;
    struct host_request request;
    host_later_handler *handler;
    void *context;
};

static struct world {
    struct arena arena;
    uint64_t now_ms;
    uint64_t drawn_count;
    struct router *router;
    const Admission *founding;

    struct engine *engine;
    struct state_store *store;
    struct machine_context context;
    struct arena scratch;
    struct machine *machine;
    uint64_t entry_count;
    VECTOR(struct slice) notices; /* All that the machine ever announced. */
    size_t heard_count;           /* Of them, by the router. */

    struct host_observer *observer;
    VECTOR(struct errand) errands;
    bool silent[MAX_ID];
    bool without_quorum;
    bool listed_groups[MAX_ID];
    uint32_t host_version;

    const Node *observed_nodes[MAX_ID];
    uint32_t observed_version;

    bool finished;
    struct status status;
    const Admission *answer;
} world;

static void *copy_message(const ProtobufCMessage *message)
{
    return message_unpack(message->descriptor, message_pack(message, &world.arena), &world.arena);
}

/* ---- The host ---- */

struct host *host_create(const struct host_options *options)
{
    world.observer = options->observer;
    return NULL;
}

void host_destroy(struct host *host)
{
    (void)host;
}

void host_set_node(struct host *host, const Node *node)
{
    (void)host;
    (void)node;
}

void host_set_group(struct host *host, const Flotilla__Disk__V1__CatalogGroup *record)
{
    (void)host;
    if (record->origin->id < MAX_ID) {
        world.listed_groups[record->origin->id] = true;
    }
}

void host_remove_group(struct host *host, uint64_t group_id)
{
    (void)host;
    world.listed_groups[group_id] = false;
}

void host_remove_unlisted_groups(struct host *host, uint64_t next_group_id)
{
    (void)host;
    (void)next_group_id;
}

void host_set_cluster_version(struct host *host, uint32_t version)
{
    (void)host;
    world.host_version = version;
}

bool host_is_node_live(const struct host *host, uint64_t node_id)
{
    (void)host;
    return !world.silent[node_id];
}

struct node_report host_get_node_report(const struct host *host, uint64_t node_id)
{
    return (struct node_report){.payload_version = host_is_node_live(host, node_id)};
}

void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    struct errand errand = {.request = *request};
    errand.request.payload = arena_copy(&world.arena, request->payload);
    VECTOR_PUSH(&world.errands, errand);
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    (void)host;
    VECTOR_PUSH(&world.errands, (struct errand){due_ms, .handler = handler, .context = context});
}

static void keep_notice(const struct machine_context *context, struct slice notice)
{
    (void)context;
    VECTOR_PUSH(&world.notices, arena_copy(&world.arena, notice));
}

static void deliver_notice(void)
{
    world.observer->hear(world.observer, world.notices.items[world.heard_count++]);
}

static void deliver_notices(void)
{
    while (world.heard_count < world.notices.count) {
        deliver_notice();
    }
}

static struct machine_result apply_bytes(struct slice body)
{
    struct raft_entry header = {.kind = RAFT_ENTRY_COMMAND,
                                .body_crc = checksum_crc32c(body),
                                .index = ++world.entry_count};
    struct raft_entry *entry = raft_entry_create(&header, body);
    struct machine_result result = {.wanted = true};
    catalog_machine_type.apply(world.machine, entry, &result);
    raft_entry_release(entry);
    return result;
}

static void serve(const struct host_request *request)
{
    struct machine_result result = {0};
    if (world.without_quorum) {
        status_fail(&result.status, REASON_NO_QUORUM, "no quorum");
    } else if (request->kind == HOST_WRITE) {
        result = apply_bytes(request->payload);
    } else if (request->kind == HOST_SURVIVOR) {
        Flotilla__Peer__V1__SurvivorReport report = FLOTILLA__PEER__V1__SURVIVOR_REPORT__INIT;
        report.replica_id = request->node_id;
        message_append(&report.base, &result.body);
    }
    deliver_notices();
    request->on_reply(request->context, &(struct host_reply){.status = &result.status,
                                                             .body = buffer_slice(&result.body)});
    buffer_free(&result.body);
}

static void run(uint64_t duration_ms)
{
    for (uint64_t end_ms = world.now_ms + duration_ms; world.now_ms < end_ms; world.now_ms++) {
        for (size_t i = 0; i < world.errands.count;) {
            struct errand errand = world.errands.items[i];
            if (errand.due_ms > world.now_ms) {
                i++;
                continue;
            }
            world.errands.items[i] = world.errands.items[--world.errands.count];
            if (errand.handler != NULL) {
                errand.handler(errand.context, false);
            } else {
                serve(&errand.request);
            }
        }
    }
}

/* ---- The platform and the server ---- */

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return world.now_ms;
}

static uint64_t draw(struct platform *platform)
{
    (void)platform;
    return ++world.drawn_count;
}

static void hear_node(struct router_observer *observer, const Node *node)
{
    (void)observer;
    world.observed_nodes[node->id] = copy_message(&node->base);
}

static void hear_cluster_version(struct router_observer *observer, uint32_t version)
{
    (void)observer;
    assert_true(version > world.observed_version && version > world.host_version);
    world.observed_version = version;
}

/* Its catalog will be announced from the start. */
static void start_router(const Admission *admission)
{
    static struct platform platform = {.now_ms = read_clock, .random = draw};
    static struct router_observer observer = {hear_node, hear_cluster_version};
    if (world.router != NULL) {
        router_destroy(world.router);
    }
    memset((void *)world.observed_nodes, 0, sizeof(world.observed_nodes));
    world.heard_count = world.observed_version = world.host_version = 0;
    struct host_options options = {
        .platform = &platform, .node_id = admission->node_id, .tuning.node_silent_ms = SILENT_MS};
    world.router = router_create(&options, &(struct router_tuning){0}, admission, &observer);
}

static Node *make_node(char *name, uint8_t key)
{
    Node *node = NEW(catalog_node);
    node->name = name;
    node->incarnation = key;
    uint8_t *pin = memset(arena_bytes(&world.arena, CATALOG_PIN_BYTES), key, CATALOG_PIN_BYTES);
    node->pins = ARENA_NEW(&world.arena, ProtobufCBinaryData);
    node->pins[node->n_pins++] = (ProtobufCBinaryData){CATALOG_PIN_BYTES, pin};
    node->abilities = NEW(abilities);
    node->abilities->payload_version = 2;
    return node;
}

static int set_up(void **state)
{
    (void)state;
    world = (struct world){.now_ms = 1, .engine = memory_engine_create(MEMORY_ENGINE_STATE)};
    Flotilla__Disk__V1__CatalogSettings *settings = NEW(catalog_settings);
    settings->founders = (Node *[]){make_node("n1", 1), make_node("n2", 2), make_node("n3", 3)};
    settings->n_founders = FOUNDER_COUNT;
    world.founding = catalog_make_admission(settings, 1, &world.arena);
    world.store = state_store_create(world.engine, 0);
    world.context = (struct machine_context){
        .settings = slice_from_field(world.founding->catalog->origin->settings),
        .state = state_view_open(world.store, CATALOG_GROUP_ID),
        .scratch = &world.scratch,
        .announce = keep_notice};
    world.machine = catalog_machine_type.open(&world.context);
    start_router(world.founding);
    deliver_notices();
    run(LONG_MS);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    router_destroy(world.router);
    catalog_machine_type.close(world.machine);
    state_view_close(world.context.state);
    state_store_destroy(world.store);
    world.engine->ops->close(world.engine);
    VECTOR_FREE(&world.notices);
    VECTOR_FREE(&world.errands);
    arena_free(&world.scratch);
    arena_free(&world.arena);
    return 0;
}

/* ---- What others do to the catalog. The router hears of it only with its next notices. ---- */

static void commit(Command *command, Flotilla__Disk__V1__CatalogCommand__ActionCase action)
{
    command->action_case = action;
    struct machine_result result = apply_bytes(message_pack(&command->base, &world.arena));
    assert_int_equal(result.status.reason, REASON_OK);
    buffer_free(&result.body);
}

static void create_keyspace(char *name, uint32_t shard_count)
{
    Flotilla__Disk__V1__KeyspaceSpec *spec = NEW(keyspace_spec);
    spec->layout = NEW(key_layout);
    spec->layout->hashed = true;
    spec->hashed_shards = shard_count;
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec->history = NEW(retention);
    Command *command = NEW(catalog_command);
    command->create_keyspace = NEW(catalog_command__create_keyspace);
    command->create_keyspace->name = name;
    command->create_keyspace->spec = spec;
    commit(command, ACTION(CREATE_KEYSPACE));
}

/* As the catalog's leader does for a node that was admitted. */
static void report_catalog_member(uint64_t node_id)
{
    Flotilla__Disk__V1__Configuration *committed =
        copy_message(&world.founding->catalog->committed->base);
    Flotilla__Disk__V1__Member *member = NEW(member);
    member->replica_id = committed->next_replica_id++;
    member->node_id = node_id;
    committed->members[FOUNDER_COUNT - 1] = member;
    committed->index = 1 + world.entry_count;
    Command *command = NEW(catalog_command);
    command->record_configuration = NEW(catalog_command__record_configuration);
    command->record_configuration->group_id = CATALOG_GROUP_ID;
    command->record_configuration->committed = committed;
    commit(command, ACTION(RECORD_CONFIGURATION));
}

/* ---- Admission ---- */

static void finish(struct route_call *call, const struct status *status,
                   const ProtobufCMessage *response)
{
    (void)call;
    assert_false(world.finished);
    world.finished = true;
    world.status = *status;
    world.answer = response == NULL ? NULL : copy_message(response);
}

static void ask_admission(Node *node, bool needs_approval)
{
    Flotilla__Disk__V1__CatalogCommand__AdmitNode *request = NEW(catalog_command__admit_node);
    request->node = node;
    request->needs_approval = needs_approval;
    struct route_call *call = ARENA_NEW(&world.arena, struct route_call);
    *call = (struct route_call){.router = world.router,
                                .handler = route_admit_node,
                                .request = &request->base,
                                .arena = &world.arena,
                                .deadline_ms = world.now_ms + LONG_MS,
                                .finish = finish};
    world.finished = false;
    router_start_call(call);
}

static void expect_refusal(enum reason reason, bool final)
{
    run(LONG_MS + 1);
    assert_true(world.finished);
    assert_int_equal(world.status.reason, reason);
    assert_int_equal(admission_is_refusal_final(reason), final);
}

static uint64_t find_node_id(const char *name)
{
    return directory_find_node(world.router->directory, name)->id;
}

/* Node 4 takes the place of node 3, which still looks live at first. */
static const Admission *replace_third_node(void)
{
    ask_admission(make_node("n3", 30), false);
    run(SILENT_MS);
    world.silent[3] = true;
    run(5 * SILENT_MS);
    assert_int_equal(find_node_id("n3"), 4);
    assert_false(world.finished);
    report_catalog_member(4);
    deliver_notices();
    run(SILENT_MS);
    assert_non_null(world.answer);
    return world.answer;
}

static void a_wiped_node_is_answered_once_the_catalog_has_its_replica(void **state)
{
    (void)state;
    const Admission *admission = replace_third_node();
    assert_int_equal(admission->node_id, 4);
    assert_int_equal(admission->cluster_version, 1);
    assert_int_equal(admission->catalog->committed->members[2]->node_id, 4);
    assert_int_equal(admission->n_nodes, 3);
    assert_int_equal(admission->nodes[2]->id, 4);

    ask_admission(make_node("n3", 30), false);
    run(1);
    assert_true(world.finished && world.answer->node_id == 4);
}

static void a_live_nodes_name_and_nonsense_are_refused_for_good(void **state)
{
    (void)state;
    ask_admission(make_node("n3", 30), false);
    expect_refusal(REASON_ALREADY_EXISTS, true);
    ask_admission(NULL, false);
    expect_refusal(REASON_INVALID_ARGUMENT, true);
}

static void a_node_that_was_cut_off_or_has_just_started_takes_nobody_for_gone(void **state)
{
    (void)state;
    world.silent[2] = world.silent[3] = true;
    ask_admission(make_node("n3", 30), false);
    expect_refusal(REASON_NO_QUORUM, false);
    assert_int_equal(world.entry_count, 0);

    /* Its links come back one by one. */
    ask_admission(make_node("n3", 30), false);
    run(5 * SILENT_MS);
    world.silent[2] = false;
    run(2 * SILENT_MS);
    world.silent[3] = false;
    expect_refusal(REASON_ALREADY_EXISTS, true);

    start_router(world.founding);
    world.silent[3] = true;
    ask_admission(make_node("n3", 30), false);
    run(5 * SILENT_MS);
    world.silent[3] = false;
    expect_refusal(REASON_ALREADY_EXISTS, true);
    assert_int_equal(find_node_id("n3"), 3);
}

static void an_applicant_is_told_to_ask_again_and_that_costs_one_entry(void **state)
{
    (void)state;
    for (int round = 0; round < 3; round++) {
        ask_admission(make_node("n4", 40), true);
        expect_refusal(REASON_PRECONDITION_FAILED, false);
    }
    assert_int_equal(world.entry_count, 1);
    assert_int_equal(directory_get_applicants(world.router->directory)->n_applicants, 1);
}

static void applicants_beyond_a_full_list_cost_no_entry(void **state)
{
    (void)state;
    for (int i = 0; i < CATALOG_MAX_APPLICANTS + 3; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "stranger%d", i);
        ask_admission(make_node(name, 40 + i), true);
        expect_refusal(i < CATALOG_MAX_APPLICANTS ? REASON_PRECONDITION_FAILED : REASON_OVERLOADED,
                       false);
    }
    assert_int_equal(world.entry_count, CATALOG_MAX_APPLICANTS);
}

static void a_joiner_asks_again_if_its_replica_is_not_added_in_time(void **state)
{
    (void)state;
    ask_admission(make_node("n4", 40), false);
    expect_refusal(REASON_OUTCOME_UNKNOWN, false);
}

/* ---- Following the catalog ---- */

static void a_joiner_replays_the_past_without_believing_it_or_being_ready(void **state)
{
    (void)state;
    Command *raise = NEW(catalog_command);
    raise->raise_version = 2;
    commit(raise, ACTION(RAISE_VERSION));
    start_router(replace_third_node());
    assert_int_equal(world.observed_nodes[4]->id, 4);
    assert_false(router_has_loaded_catalog(world.router));

    /* A joiner becomes ready through its peers, so it must count as loaded before. */
    while (!router_has_loaded_catalog(world.router)) {
        assert_true(world.heard_count < world.notices.count);
        deliver_notice();
    }
    assert_false(router_is_ready(world.router));
    while (world.heard_count < world.notices.count) {
        assert_false(router_is_ready(world.router));
        deliver_notice();
        assert_int_equal(world.host_version, 2);
        const Node *old = world.observed_nodes[3];
        assert_true(old == NULL ||
                    old->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED);
    }
    assert_true(router_is_ready(world.router));
    assert_non_null(world.observed_nodes[3]);
    assert_int_equal(directory_get_cluster_version(world.router->directory), 2);
}

static void a_snapshot_replaces_the_directory_at_once_and_drops_what_is_gone(void **state)
{
    (void)state;
    create_keyspace("k", 1);
    deliver_notices();
    uint64_t old_group_id = directory_find_group(world.router->directory, "k:0")->id;

    Command *removal = NEW(catalog_command);
    removal->remove_keyspace_id = 2;
    commit(removal, ACTION(REMOVE_KEYSPACE_ID));
    create_keyspace("k", CATALOG_MAX_SHARDS);
    world.heard_count = world.notices.count;
    catalog_machine_type.close(world.machine);
    world.machine = catalog_machine_type.open(&world.context);

    assert_true(world.notices.count - world.heard_count > 2);
    while (world.heard_count < world.notices.count) {
        assert_int_equal(directory_find_keyspace(world.router->directory, "k")->shards[0].group->id,
                         old_group_id);
        assert_int_equal(directory_count_groups(world.router->directory), 3);
        assert_true(world.listed_groups[old_group_id]);
        deliver_notice();
    }
    assert_int_equal(directory_find_keyspace(world.router->directory, "k")->shard_count,
                     CATALOG_MAX_SHARDS);
    assert_null(directory_get_group(world.router->directory, old_group_id));
    assert_false(world.listed_groups[old_group_id]);
    assert_true(world.listed_groups[2]);
}

/* ---- Its own record ---- */

static void a_nodes_wish_is_proposed_until_the_catalog_has_it(void **state)
{
    (void)state;
    Node *wanted = make_node("n1", 1);
    router_announce_self(world.router, wanted);
    assert_int_equal(world.errands.count, 0);

    world.without_quorum = true;
    wanted->peer_address = "first";
    router_announce_self(world.router, wanted);
    run(LONG_MS);
    wanted->peer_address = "second";
    router_announce_self(world.router, wanted);
    world.without_quorum = false;
    run(LONG_MS);
    assert_string_equal(world.observed_nodes[1]->peer_address, "second");
    assert_int_equal(world.entry_count, 1);
    assert_int_equal(world.errands.count, 0);
}

static void a_wish_outlasts_a_change_by_another_unless_it_names_a_revision(void **state)
{
    (void)state;
    Command *clear = NEW(catalog_command);
    clear->clear_alarm = NEW(catalog_command__clear_alarm);
    clear->clear_alarm->node_id = 1;
    Node *wanted = make_node("n1", 1);
    wanted->zone = "west";
    for (int bound = 1; bound >= 0; bound--) {
        wanted->revision = bound ? world.observed_nodes[1]->revision : 0;
        clear->clear_alarm->alarm_id++;
        commit(clear, ACTION(CLEAR_ALARM));
        router_announce_self(world.router, wanted);
        run(LONG_MS);
        assert_string_equal(world.observed_nodes[1]->zone, bound ? "" : "west");
        assert_int_equal(world.errands.count, 0);
    }
}

static void a_refused_wish_is_repeated_only_rarely(void **state)
{
    (void)state;
    router_announce_self(world.router, make_node("n1", 2));
    run(4 * LONG_MS);
    assert_int_equal(world.entry_count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_wiped_node_is_answered_once_the_catalog_has_its_replica,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_live_nodes_name_and_nonsense_are_refused_for_good, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_node_that_was_cut_off_or_has_just_started_takes_nobody_for_gone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_applicant_is_told_to_ask_again_and_that_costs_one_entry,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(applicants_beyond_a_full_list_cost_no_entry, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_joiner_asks_again_if_its_replica_is_not_added_in_time,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_joiner_replays_the_past_without_believing_it_or_being_ready, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_snapshot_replaces_the_directory_at_once_and_drops_what_is_gone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_nodes_wish_is_proposed_until_the_catalog_has_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_wish_outlasts_a_change_by_another_unless_it_names_a_revision, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refused_wish_is_repeated_only_rarely, set_up, tear_down),
    };
    return cmocka_run_group_tests_name("router", tests, NULL, NULL);
}
