/* Shows that a host names damage in its stored records, and trips no assertion. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/host.h"
#include "tests/support/memory_engine.h"
#include "tests/support/unit.h"

enum { GROUP_ID = 2, MEMBER_COUNT = RAFT_MAX_VOTERS + 1 };

static Flotilla__Disk__V1__Member members[MEMBER_COUNT];
static Flotilla__Disk__V1__Member *member_list[MEMBER_COUNT];
static Flotilla__Disk__V1__Lineage lineage = FLOTILLA__DISK__V1__LINEAGE__INIT;
static Flotilla__Disk__V1__GroupOrigin origin = FLOTILLA__DISK__V1__GROUP_ORIGIN__INIT;
static Flotilla__Disk__V1__LogBase log_base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
static Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
static bool has_tombstone;

static uint64_t give_one(struct platform *platform)
{
    (void)platform;
    return 1;
}

static struct host_options make_options(void)
{
    static struct platform platform = {.now_ms = give_one, .random = give_one};
    return (struct host_options){
        .platform = &platform,
        .log_store = log_store_open(memory_engine_create(MEMORY_ENGINE_LOG), 0),
        .state_engine = memory_engine_create(MEMORY_ENGINE_STATE),
        .tuning = host_get_default_tuning(),
        .node_id = 1,
        .loop_count = 1,
    };
}

/* Returns the exit code, or -1 for a crash. */
static int run_in_child(void (*act)(void))
{
    pid_t child = fork();
    if (child == 0) {
        act();
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void make_record_sound(void)
{
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        flotilla__disk__v1__member__init(&members[i]);
        members[i].replica_id = members[i].node_id = i + 1;
        members[i].voter = i < RAFT_MAX_VOTERS;
        member_list[i] = &members[i];
    }
    origin.id = GROUP_ID;
    origin.kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG;
    origin.lineage = &lineage;
    log_base.members = member_list;
    log_base.n_members = MEMBER_COUNT;
    record.origin = &origin;
    record.log_base = &log_base;
    record.replica_id = 1;
    record.floor_index = 1;
    has_tombstone = false;
}

static void load_record(void)
{
    struct host_options options = make_options();
    struct arena arena = {0};
    struct log_batch *batch = log_batch_create();
    log_batch_put_record(batch, LOG_RECORD_REPLICA, GROUP_ID, message_pack(&record.base, &arena));
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, GROUP_ID, SLICE_EMPTY);
    if (has_tombstone) {
        Flotilla__Disk__V1__Tombstone tombstone = FLOTILLA__DISK__V1__TOMBSTONE__INIT;
        tombstone.kind = origin.kind;
        log_batch_put_record(batch, LOG_RECORD_TOMBSTONE, GROUP_ID,
                             message_pack(&tombstone.base, &arena));
    }
    log_store_write(options.log_store, &batch, 1);
    host_create(&options);
}

#define assert_is_damage(change)                                    \
    do {                                                            \
        make_record_sound();                                        \
        change;                                                     \
        assert_int_equal(run_in_child(load_record), FATAL_DAMAGED); \
    } while (0)

static void records_that_contradict_themselves_are_damage(void **state)
{
    (void)state;
    make_record_sound();
    assert_int_equal(run_in_child(load_record), 0);

    assert_is_damage(members[1].replica_id = 0);
    assert_is_damage(members[1].replica_id = 3);
    assert_is_damage(members[1].node_id = 3);
    assert_is_damage(members[RAFT_MAX_VOTERS].voter = true);
    assert_is_damage((log_base.n_members = 1, members[0].voter = false));
    assert_is_damage(record.replica_id = MEMBER_COUNT + 1);
    assert_is_damage(record.replica_id = 2);
    assert_is_damage(record.floor_index = 0);
    assert_is_damage(record.floor_index = 2);
    assert_is_damage(origin.id = GROUP_ID + 1);
    assert_is_damage(has_tombstone = true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_that_contradict_themselves_are_damage),
    };
    return cmocka_run_group_tests_name("stored_records", tests, NULL, NULL);
}
