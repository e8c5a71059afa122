/* Shows that stored entries come back in order, and that any break in them is noticed. */
#include "base/checksum.h"
#include "groups/machines/stored_entries.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/machine_fixture.h"

static struct machine_fixture *fixture;
static uint64_t chains[8]; /* By index, of the entry made last. */

static int set_up(void **state)
{
    (void)state;
    fixture = machine_fixture_create(SLICE_EMPTY);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    machine_fixture_destroy(fixture);
    return 0;
}

static void store_bytes(uint64_t first_index, struct slice run)
{
    struct log_batch *batch = log_batch_create();
    log_batch_append_run(batch, fixture->context.log, first_index, run);
    log_store_write(fixture->context.log_store, &batch, 1);
    log_batch_destroy(batch);
}

/* An entry for each letter. */
static void store_run(uint64_t first_index, const char *letters)
{
    struct raft_entries entries = {0};
    for (size_t i = 0; letters[i] != '\0'; i++) {
        struct slice body = slice_make(&letters[i], 1);
        struct raft_entry header = {.kind = RAFT_ENTRY_COMMAND,
                                    .payload_version = MACHINE_PAYLOAD_VERSION,
                                    .body_crc = checksum_crc32c(body),
                                    .index = first_index + i,
                                    .term = 1,
                                    .previous_chain = chains[first_index + i - 1]};
        struct raft_entry *entry = raft_entry_create(&header, body);
        chains[entry->index] = entry->chain;
        VECTOR_PUSH(&entries, entry);
    }
    struct buffer run = {0};
    raft_run_encode(entries.items, entries.count, &run);
    store_bytes(first_index, buffer_slice(&run));
    buffer_free(&run);
    raft_entries_free(&entries);
}

static bool collect(void *letters, struct raft_entry *entry)
{
    buffer_append(letters, raft_entry_get_body(entry));
    return true;
}

static void expect(uint64_t from_index, const char *expected, enum stored_entries_outcome outcome)
{
    struct buffer letters = {0};
    assert_int_equal(stored_entries_check(fixture->context.log_store, fixture->context.log,
                                          from_index, collect, &letters),
                     outcome);
    assert_slice_equal(buffer_slice(&letters), slice_from_text(expected));
    buffer_free(&letters);
}

static void later_run_replaces_the_tail_of_an_earlier_one(void **state)
{
    (void)state;
    store_run(1, "abcde");
    store_run(3, "XY");
    expect(2, "bXY", STORED_ENTRIES_READ);
    expect(5, "", STORED_ENTRIES_READ);
}

static void gap_is_damage(void **state)
{
    (void)state;
    store_run(2, "b");
    store_run(4, "d");
    expect(1, "", STORED_ENTRIES_DAMAGED);
    expect(2, "b", STORED_ENTRIES_DAMAGED);
}

static void broken_chain_is_damage(void **state)
{
    (void)state;
    store_run(1, "ab");
    store_run(3, "c");
    store_run(1, "aB");
    expect(1, "aB", STORED_ENTRIES_DAMAGED);
}

static void malformed_run_is_damage(void **state)
{
    (void)state;
    store_run(1, "a");
    store_bytes(2, SLICE_EMPTY);
    expect(1, "a", STORED_ENTRIES_DAMAGED);
}

#define ENTRIES_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRIES_TEST(later_run_replaces_the_tail_of_an_earlier_one),
        ENTRIES_TEST(gap_is_damage),
        ENTRIES_TEST(broken_chain_is_damage),
        ENTRIES_TEST(malformed_run_is_damage),
    };
    return cmocka_run_group_tests_name("stored_entries", tests, NULL, NULL);
}
