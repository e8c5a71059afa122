/* Shows what a leadership watch tells its owner. The test stands in for the host and the replicas.
 */
#include <inttypes.h>

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/leadership_watch.h"
#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"

enum { GROUP_ID = 2, NODE_COUNT = 3, MAX_LATER = 4 };

struct later {
    host_later_handler *handler;
    void *context;
};

static struct router router;
static struct leadership_watch *watch;
static struct host_request question; /* The one that is open, if it has `on_reply`. */
static struct later laters[MAX_LATER];
static size_t later_count;
static bool is_closed;
static bool owner_has_room;
static struct buffer heard; /* A word for each call on the owner. */

/* ---- These keep the real host and router out of the program ---- */

void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    assert_null(question.on_reply);
    assert_int_equal(request->kind, HOST_CONTROL);
    question = *request;
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    (void)host;
    (void)due_ms;
    assert_true(later_count < MAX_LATER);
    laters[later_count++] = (struct later){handler, context};
}

bool host_is_node_live(const struct host *host, uint64_t node_id)
{
    (void)host;
    (void)node_id;
    return true;
}

void router_start_call(struct route_call *call)
{
    call->catalog_refreshed = true;
    call->handler(call);
}

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return 1;
}

static void run_turns(void)
{
    while (later_count > 0) {
        struct later next = laters[0];
        memmove(laters, laters + 1, --later_count * sizeof next);
        next.handler(next.context, is_closed);
    }
}

static void reply_with(const struct status *status, struct slice body)
{
    struct host_request asked = question;
    assert_non_null(asked.on_reply);
    question = (struct host_request){0};
    asked.on_reply(asked.context, &(struct host_reply){.status = status, .body = body});
    run_turns();
}

static void fail_question(enum reason reason)
{
    reply_with(&(struct status){.reason = reason}, SLICE_EMPTY);
}

static void answer_hearing(uint64_t node_id, uint64_t term, uint64_t leader_id, bool hears_others)
{
    assert_int_equal(question.node_id, node_id);
    struct arena arena = {0};
    Flotilla__Peer__V1__ReplicaStatus status = FLOTILLA__PEER__V1__REPLICA_STATUS__INIT;
    status.node_id = status.replica_id = node_id;
    status.term = term;
    status.leader_node_id = leader_id;
    status.role = node_id == leader_id ? FLOTILLA__PEER__V1__ROLE__ROLE_LEADER
                                       : FLOTILLA__PEER__V1__ROLE__ROLE_FOLLOWER;
    Flotilla__Peer__V1__MemberStatus *members[NODE_COUNT];
    for (size_t i = 0; i < NODE_COUNT; i++) {
        members[i] = message_create(&flotilla__peer__v1__member_status__descriptor, &arena);
        members[i]->node_id = members[i]->replica_id = i + 1;
        members[i]->voter = true;
        members[i]->live = hears_others;
    }
    status.members = members;
    status.n_members = NODE_COUNT;
    reply_with(&(struct status){0}, message_pack(&status.base, &arena));
    arena_free(&arena);
}

static void answer(uint64_t node_id, uint64_t term, uint64_t leader_id)
{
    answer_hearing(node_id, term, leader_id, true);
}

/* ---- The owner ---- */

static bool respond(struct leadership_watch_owner *owner,
                    const Flotilla__V1__WatchLeadershipResponse *response)
{
    (void)owner;
    assert_int_equal(response->n_groups, 1);
    const Flotilla__V1__Leadership *status = response->groups[0];
    buffer_append_format(&heard, "%s@%" PRIu64 " ", status->deleted ? "deleted" : status->leader,
                         status->term);
    return owner_has_room;
}

static void finish(struct leadership_watch_owner *owner, const struct status *status)
{
    (void)owner;
    buffer_append_format(&heard, "end:%s ", reason_get_name(status->reason));
    watch = NULL;
}

static void expect(const char *words)
{
    assert_slice_equal(buffer_slice(&heard), slice_from_text(words));
    buffer_clear(&heard);
}

static void open_watch(void)
{
    static struct leadership_watch_owner owner = {.respond = respond, .finish = finish};
    Flotilla__V1__WatchLeadershipRequest request = FLOTILLA__V1__WATCH_LEADERSHIP_REQUEST__INIT;
    request.groups = (char *[]){"events"};
    request.n_groups = 1;
    watch = leadership_watch_open(&router, &request, &owner);
    run_turns();
}

/* Nodes a, b and c are the group's voters. */
static void fill_directory(void)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    Flotilla__Disk__V1__Member *members[NODE_COUNT];
    for (size_t i = 0; i < NODE_COUNT; i++) {
        change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE;
        change.node = message_create(&flotilla__disk__v1__catalog_node__descriptor, &arena);
        change.node->id = i + 1;
        change.node->name = arena_string(&arena, (char[]){(char)('a' + i), '\0'});
        directory_apply(router.directory, &change);
        members[i] = message_create(&flotilla__disk__v1__member__descriptor, &arena);
        members[i]->node_id = members[i]->replica_id = i + 1;
        members[i]->voter = true;
    }
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP;
    change.group = message_create(&flotilla__disk__v1__catalog_group__descriptor, &arena);
    change.group->name = "events";
    change.group->origin = message_create(&flotilla__disk__v1__group_origin__descriptor, &arena);
    change.group->origin->id = GROUP_ID;
    change.group->origin->lineage =
        message_create(&flotilla__disk__v1__lineage__descriptor, &arena);
    change.group->plan = message_create(&flotilla__disk__v1__group_plan__descriptor, &arena);
    change.group->committed =
        message_create(&flotilla__disk__v1__configuration__descriptor, &arena);
    change.group->committed->members = members;
    change.group->committed->n_members = NODE_COUNT;
    directory_apply(router.directory, &change);
    arena_free(&arena);
}

static int set_up(void **state)
{
    (void)state;
    static struct platform platform = {.now_ms = read_clock};
    router = (struct router){.platform = &platform, .directory = directory_create()};
    fill_directory();
    is_closed = false;
    owner_has_room = true;
    open_watch();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    if (watch != NULL) {
        leadership_watch_abandon(watch);
        answer(question.node_id, 99, question.node_id);
    }
    expect("");
    assert_null(question.on_reply);
    assert_int_equal(router.watched_group_count, 0);
    directory_destroy(router.directory);
    buffer_free(&heard);
    return 0;
}

/* ---- The tests ---- */

static void only_a_replicas_own_word_makes_it_the_leader(void **state)
{
    (void)state;
    answer(1, 4, 3);
    expect("");
    answer(3, 4, 3);
    answer(3, 4, 3);
    expect("c@4 ");
    answer(3, 5, 2);
    answer(2, 5, 2);
    expect("b@5 ");
}

static void a_leader_of_an_earlier_term_or_without_a_quorum_is_not_believed(void **state)
{
    (void)state;
    answer(1, 5, 1);
    fail_question(REASON_NO_QUORUM);
    expect("a@5 @5 ");
    answer(2, 4, 2);
    answer_hearing(3, 6, 3, false);
    expect("");
    answer(3, 6, 3);
    expect("c@6 ");
}

static void a_candidate_that_ran_ahead_does_not_hide_the_leader(void **state)
{
    (void)state;
    answer(1, 9, 0);
    answer(1, 9, 0);
    answer(2, 4, 2);
    expect("@0 b@4 ");
}

static void a_slow_owner_skips_to_the_latest(void **state)
{
    (void)state;
    owner_has_room = false;
    answer(1, 1, 1);
    answer(1, 2, 2);
    answer(2, 2, 2);
    answer(2, 3, 3);
    answer(3, 3, 3);
    expect("a@1 ");
    leadership_watch_resume(watch);
    run_turns();
    expect("c@3 ");
    leadership_watch_resume(watch);
    run_turns();
}

static void a_slow_owner_hears_of_a_deletion_before_the_end(void **state)
{
    (void)state;
    owner_has_room = false;
    answer(1, 1, 1);
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID;
    change.removed_group_id = GROUP_ID;
    directory_apply(router.directory, &change);
    fail_question(REASON_STALE_ROUTE);
    expect("a@1 ");
    leadership_watch_resume(watch);
    run_turns();
    expect("deleted@1 end:NOT_FOUND ");
}

static void only_the_closing_of_its_own_host_ends_it(void **state)
{
    (void)state;
    fail_question(REASON_CLOSED);
    answer(2, 1, 2);
    expect("@0 b@1 ");
    is_closed = true;
    fail_question(REASON_CLOSED);
    expect("end:CLOSED ");
}

static void a_loop_watches_only_so_many_groups(void **state)
{
    (void)state;
    struct leadership_watch *first = watch;
    router.watched_group_count = LEADERSHIP_WATCH_MAX_LOOP_GROUPS;
    open_watch();
    expect("end:OVERLOADED ");
    router.watched_group_count = 1;
    watch = first;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_replicas_own_word_makes_it_the_leader),
        TEST(a_leader_of_an_earlier_term_or_without_a_quorum_is_not_believed),
        TEST(a_candidate_that_ran_ahead_does_not_hide_the_leader),
        TEST(a_slow_owner_skips_to_the_latest),
        TEST(a_slow_owner_hears_of_a_deletion_before_the_end),
        TEST(only_the_closing_of_its_own_host_ends_it),
        TEST(a_loop_watches_only_so_many_groups),
    };
    return cmocka_run_group_tests_name("leadership_watch", tests, NULL, NULL);
}
