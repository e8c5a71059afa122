/* Shows whom a roster lets in. Node N is called nN, has incarnation N, and starts with key N. */
#include "server/peers/roster.h"

#include <stdio.h>

#include "base/message.h"
#include "tests/support/unit.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { CLUSTER_ID = 77, START_MS = 5000 };

typedef Flotilla__Disk__V1__CatalogNode Record;

struct caller {
    struct peer_facts facts;
    Flotilla__Peer__V1__Sender sender;
    struct pass pass;
};

static struct arena arena;
static struct roster *roster;

static struct caller make_caller(uint8_t id, uint8_t key, uint64_t revision)
{
    struct caller caller = {.facts = {.pin = {{key}}, .proved_secret = true},
                            .sender = FLOTILLA__PEER__V1__SENDER__INIT};
    snprintf(caller.facts.slot, sizeof caller.facts.slot, "n%u", id);
    caller.sender.cluster_id = CLUSTER_ID;
    caller.sender.node_id = caller.sender.incarnation = id;
    caller.sender.revision = revision;
    caller.sender.peer_address = "home:1";
    return caller;
}

static Record *make_record(uint8_t id, uint8_t key, uint64_t revision)
{
    struct caller caller = make_caller(id, key, revision);
    Record *record = message_create(&flotilla__disk__v1__catalog_node__descriptor, &arena);
    record->id = record->incarnation = id;
    record->revision = revision;
    record->name = arena_string(&arena, caller.facts.slot);
    record->peer_address = caller.sender.peer_address;
    record->pins = ARENA_NEW(&arena, ProtobufCBinaryData);
    record->pins[0] = slice_to_field(arena_copy(&arena, pin_slice(&caller.facts.pin)));
    record->n_pins = 1;
    return record;
}

/* This is node 1, and it joined after node 3 was retired. */
static int create_roster(void **state)
{
    (void)state;
    Record *records[] = {make_record(1, 1, 1), make_record(2, 2, 1), make_record(4, 4, 1)};
    Flotilla__Disk__V1__Admission admission = FLOTILLA__DISK__V1__ADMISSION__INIT;
    admission.node_id = 1;
    admission.nodes = records;
    admission.n_nodes = COUNT_OF(records);
    roster = roster_create(&admission, CLUSTER_ID, 2);
    return 0;
}

static int destroy_roster(void **state)
{
    (void)state;
    roster_destroy(roster);
    arena_free(&arena);
    return 0;
}

static enum reason admit_at(struct caller *caller, uint64_t now_ms)
{
    struct status status = {0};
    bool admitted =
        roster_admit(roster, &caller->facts, &caller->sender, now_ms, &caller->pass, &status);
    assert_int_equal(admitted, status_is_ok(&status));
    return status.reason;
}

static enum reason admit(struct caller caller)
{
    return admit_at(&caller, START_MS);
}

static struct pass get_pass(struct caller caller)
{
    assert_int_equal(admit_at(&caller, START_MS), REASON_OK);
    return caller.pass;
}

static enum reason introduce(struct caller caller)
{
    struct status status = {0};
    bool introduced = roster_introduce(roster, &caller.facts, &caller.sender, &status);
    assert_int_equal(introduced, status_is_ok(&status));
    return status.reason;
}

/* All zero if there is none. */
static struct contact find_contact(uint64_t node_id)
{
    contact_list contacts = {0};
    struct contact found = {0};
    roster_list_contacts(roster, &contacts);
    VECTOR_FOREACH (contact, &contacts) {
        found = contact->node_id == node_id ? *contact : found;
    }
    VECTOR_FREE(&contacts);
    return found;
}

TEST(every_claim_must_agree_with_the_record_that_has_the_key)
{
    struct caller callers[7];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = make_caller(2, 2, 1);
        callers[i].sender.peer_address = "elsewhere:1";
    }
    callers[0].facts.pin.bytes[0] = 9;
    callers[1].facts.slot[1] = '4';
    callers[2].sender.node_id = 4;
    callers[3].sender.incarnation++;
    callers[4].sender.cluster_id++;
    callers[5].sender.peer_address = "no port";
    const enum reason reasons[] = {REASON_NOT_FOUND,        REASON_UNAUTHENTICATED,
                                   REASON_UNAUTHENTICATED,  REASON_UNAUTHENTICATED,
                                   REASON_LINEAGE_MISMATCH, REASON_INVALID_ARGUMENT};
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        assert_int_equal(admit(callers[i]), reasons[i]);
        assert_string_equal(find_contact(2).told_address, "");
    }
    assert_int_equal(admit(make_caller(1, 1, 1)), REASON_UNAUTHENTICATED);
    assert_int_equal(get_pass(callers[6]).node_id, 2);
    assert_string_equal(find_contact(2).told_address, "elsewhere:1");
}

TEST(a_newer_record_voids_a_pass_and_an_older_one_cannot_restore_it)
{
    struct pass pass = get_pass(make_caller(2, 2, 1));
    assert_true(roster_is_valid(roster, &pass));
    roster_learn(roster, make_record(2, 20, 3));
    roster_learn(roster, make_record(2, 2, 2));
    assert_false(roster_is_valid(roster, &pass));

    pass = get_pass(make_caller(2, 20, 3));
    Record *denied = make_record(2, 20, 4);
    denied->denied = true;
    roster_learn(roster, denied);
    assert_false(roster_is_valid(roster, &pass));
    assert_int_equal(admit(make_caller(2, 20, 9)), REASON_PERMISSION_DENIED);
    assert_int_equal(find_contact(2).node_id, 0);
    assert_int_equal(roster_count_nodes(roster), 2);
}

TEST(a_second_process_gets_in_only_once_the_first_is_gone_or_silent)
{
    struct pass first = get_pass(make_caller(2, 2, 1));
    struct caller second = make_caller(2, 2, 1);
    second.sender.process_id = 2;
    roster_count_stream(roster, &first, true);
    roster_hear(roster, &first, START_MS + 500);
    uint64_t silent_ms = START_MS + 500 + ROSTER_SILENCE_MS;
    assert_int_equal(admit_at(&second, silent_ms - 1), REASON_ALREADY_EXISTS);
    assert_true(roster_is_valid(roster, &first));
    assert_int_equal(admit_at(&second, silent_ms), REASON_OK);
    assert_false(roster_is_valid(roster, &first));

    struct caller third = make_caller(2, 2, 1);
    third.sender.process_id = 3;
    roster_count_stream(roster, &second.pass, true);
    roster_count_stream(roster, &first, false);
    assert_int_equal(admit_at(&third, silent_ms), REASON_ALREADY_EXISTS);
    roster_count_stream(roster, &second.pass, false);
    assert_int_equal(admit_at(&third, silent_ms), REASON_OK);
}

TEST(an_introduction_must_be_proved_newer_and_of_no_withdrawn_id_or_key)
{
    Record *retired = make_record(4, 4, 2);
    retired->state = FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
    roster_learn(roster, retired);
    struct caller unproved = make_caller(5, 5, 1);
    unproved.facts.proved_secret = false;
    assert_int_equal(introduce(unproved), REASON_UNAUTHENTICATED);
    assert_int_equal(introduce(make_caller(4, 40, 9)), REASON_PERMISSION_DENIED);
    assert_int_equal(introduce(make_caller(5, 4, 9)), REASON_PERMISSION_DENIED);
    assert_int_equal(introduce(make_caller(5, 2, 9)), REASON_UNAUTHENTICATED);
    assert_int_equal(introduce(make_caller(1, 10, 9)), REASON_UNAUTHENTICATED);
    assert_int_equal(introduce(make_caller(3, 3, 9)), REASON_PRECONDITION_FAILED);
    assert_int_equal(introduce(make_caller(2, 20, 1)), REASON_PRECONDITION_FAILED);
    assert_false(roster_has_introductions(roster));
}

TEST(the_catalog_overrides_introductions)
{
    struct caller callers[] = {make_caller(5, 5, 1), make_caller(6, 6, 9), make_caller(2, 20, 9)};
    struct pass passes[COUNT_OF(callers)];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        assert_int_equal(introduce(callers[i]), REASON_OK);
        passes[i] = get_pass(callers[i]);
        assert_false(roster_is_pinned(roster, &passes[i].pin));
    }
    assert_int_equal(admit(make_caller(2, 2, 1)), REASON_OK);

    roster_learn(roster, make_record(5, 5, 1));
    roster_drop_introductions(roster);
    assert_true(roster_is_valid(roster, &passes[0]));
    assert_false(roster_is_valid(roster, &passes[1]));
    assert_false(roster_is_valid(roster, &passes[2]));
    assert_int_equal(find_contact(6).node_id, 0);
    assert_false(roster_has_introductions(roster));
}

#define WITH_ROSTER(test) cmocka_unit_test_setup_teardown(test, create_roster, destroy_roster)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ROSTER(every_claim_must_agree_with_the_record_that_has_the_key),
        WITH_ROSTER(a_newer_record_voids_a_pass_and_an_older_one_cannot_restore_it),
        WITH_ROSTER(a_second_process_gets_in_only_once_the_first_is_gone_or_silent),
        WITH_ROSTER(an_introduction_must_be_proved_newer_and_of_no_withdrawn_id_or_key),
        WITH_ROSTER(the_catalog_overrides_introductions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
