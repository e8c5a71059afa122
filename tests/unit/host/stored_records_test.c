/* Shows that a host names damage in its stored records, and trips no assertion. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/host.h"
#include "tests/support/memory_engine.h"
#include "tests/support/memory_spools.h"
#include "tests/support/unit.h"

enum { GROUP_ID = 2, MEMBER_COUNT = RAFT_MAX_VOTERS + 1 };

static Flotilla__Disk__V1__Member members[MEMBER_COUNT];
static Flotilla__Disk__V1__Member *member_list[MEMBER_COUNT];
static Flotilla__Disk__V1__Lineage lineage = FLOTILLA__DISK__V1__LINEAGE__INIT;
static Flotilla__Disk__V1__GroupOrigin origin = FLOTILLA__DISK__V1__GROUP_ORIGIN__INIT;
static Flotilla__Disk__V1__Timing timing = FLOTILLA__DISK__V1__TIMING__INIT;
static Flotilla__Disk__V1__Configuration configuration = FLOTILLA__DISK__V1__CONFIGURATION__INIT;
static Flotilla__Disk__V1__LogBase log_base = FLOTILLA__DISK__V1__LOG_BASE__INIT;
static Flotilla__Disk__V1__ReplicaRecord record = FLOTILLA__DISK__V1__REPLICA_RECORD__INIT;
static bool has_tombstone;
static uint32_t entry_version;

static uint64_t give_one(struct platform *platform)
{
    (void)platform;
    return 1;
}

static struct host_options make_options(void)
{
    static struct platform platform = {.now_ms = give_one, .wall_ms = give_one, .random = give_one};
    return (struct host_options){
        .platform = &platform,
        .log_store = log_store_open(memory_engine_create(MEMORY_ENGINE_LOG), 0),
        .state_engine = memory_engine_create(MEMORY_ENGINE_STATE),
        .spools = memory_spools_create(),
        .payload_version = 1,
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
    timing.generation = 1;
    timing.heartbeat_ms = 100;
    timing.election_min_ms = 1000;
    timing.election_max_ms = 2000;
    configuration.index = 0;
    configuration.members = member_list;
    configuration.n_members = MEMBER_COUNT;
    configuration.next_replica_id = MEMBER_COUNT + 1;
    configuration.timing = &timing;
    log_base.configuration = &configuration;
    record.origin = &origin;
    record.log_base = &log_base;
    record.replica_id = 1;
    record.floor_index = 1;
    record.installing = slice_to_field(SLICE_EMPTY);
    has_tombstone = false;
    entry_version = 1;
}

static void append_entry(struct log_batch *batch)
{
    struct raft_entry header = {.kind = RAFT_ENTRY_TICK,
                                .payload_version = entry_version,
                                .body_crc = checksum_crc32c(SLICE_EMPTY),
                                .index = 1};
    struct raft_entry *entry = raft_entry_create(&header, SLICE_EMPTY);
    struct buffer run = {0};
    raft_run_encode(&entry, 1, &run);
    log_batch_append_run(batch, (struct log_id){GROUP_ID, true}, 1, buffer_slice(&run));
}

static void load_record(void)
{
    struct host_options options = make_options();
    struct arena arena = {0};
    struct log_batch *batch = log_batch_create();
    log_batch_put_record(batch, LOG_RECORD_REPLICA, GROUP_ID, message_pack(&record.base, &arena));
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, GROUP_ID, SLICE_EMPTY);
    append_entry(batch);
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
    assert_is_damage((configuration.n_members = 1, members[0].voter = false));
    assert_is_damage(configuration.index = 1);
    assert_is_damage(log_base.configuration = NULL);
    assert_is_damage(record.installing = slice_to_field(slice_from_text("no manifest")));
    assert_is_damage(record.replica_id = 0);
    assert_is_damage(record.replica_id = 2);
    assert_is_damage(record.floor_index = 0);
    assert_is_damage(record.floor_index = 2);
    assert_is_damage(origin.id = GROUP_ID + 1);
    assert_is_damage(has_tombstone = true);
}

static void a_replica_that_was_added_later_need_not_be_in_its_base(void **state)
{
    (void)state;
    make_record_sound();
    record.replica_id = MEMBER_COUNT + 1;
    assert_int_equal(run_in_child(load_record), 0);
}

static void an_entry_of_a_later_version_stops_the_load(void **state)
{
    (void)state;
    make_record_sound();
    entry_version = 2;
    assert_int_equal(run_in_child(load_record), FATAL_VERSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_that_contradict_themselves_are_damage),
        cmocka_unit_test(a_replica_that_was_added_later_need_not_be_in_its_base),
        cmocka_unit_test(an_entry_of_a_later_version_stops_the_load),
    };
    return cmocka_run_group_tests_name("stored_records", tests, NULL, NULL);
}
