/* Gives two replicas the same random entries. One is saved, reopened and read at random, and must
 * agree with a list of records; the other is left alone, and must end with the same bytes. */
#include <inttypes.h>

#include "base/macros.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

enum { STEPS = 1500, MAX_RECORDS = 4, MAX_PROPOSALS = 5, MAX_RECORD_BYTES = 40 };

struct world {
    struct rng rng;
    struct machine_fixture *busy;
    struct machine_fixture *quiet;
    uint64_t max_bytes;
    uint8_t noise[256]; /* Records are pieces of it. */
    VECTOR(struct slice) records;
    uint32_t next_id;
};

static void apply_to_both(struct world *world, struct buffer *command)
{
    machine_fixture_apply(world->busy, buffer_slice(command));
    machine_fixture_apply(world->quiet, buffer_slice(command));
    buffer_free(command);
}

static void add_proposal(struct world *world, struct buffer *command)
{
    struct rng *rng = &world->rng;
    bool accepted = rng_chance(rng, 75);
    struct log_operation proposal = {.kind = LOG_PROPOSE,
                                     .has_offset = !accepted || rng_chance(rng, 50),
                                     .offset = world->records.count + !accepted};
    if (rng_chance(rng, 30)) {
        world->next_id++;
        proposal.request_id = slice_make(&world->next_id, sizeof world->next_id);
    }
    struct slice records[MAX_RECORDS];
    size_t count = rng_between(rng, 1, MAX_RECORDS);
    for (size_t i = 0; i < count; i++) {
        size_t size = rng_between(rng, 1, MAX_RECORD_BYTES);
        records[i] = slice_make(world->noise + rng_below(rng, sizeof world->noise - size), size);
        if (accepted) {
            VECTOR_PUSH(&world->records, records[i]);
        }
    }
    add_log_operation(command, proposal, records, count);
    if (proposal.request_id.size > 0 && rng_chance(rng, 30)) {
        add_log_operation(command, proposal, records, count);
    }
}

static uint64_t get_oldest_offset(const struct world *world)
{
    return world->records.count - machine_fixture_summarize(world->busy).item_count;
}

static void check_read(struct world *world)
{
    uint64_t oldest = get_oldest_offset(world);
    uint64_t offset = rng_between(&world->rng, oldest, world->records.count);
    uint64_t limit = rng_between(&world->rng, 1, 300);
    struct log_query query = {.has_offset = true, .offset = offset, .limit = limit};
    struct reader page;
    struct log_page_head head = read_log_page(world->busy, query, &page);
    assert_int_equal(head.oldest_offset, oldest);
    assert_int_equal(head.end_offset, world->records.count);
    for (uint64_t i = offset; i < MIN(offset + limit, world->records.count); i++) {
        assert_slice_equal(log_page_take_record(&page).data, world->records.items[i]);
    }
    assert_true(reader_is_done(&page));

    uint64_t held_bytes = 0;
    for (uint64_t i = oldest; i < world->records.count; i++) {
        held_bytes += world->records.items[i].size;
    }
    assert_int_equal(machine_fixture_summarize(world->busy).item_bytes, held_bytes);
}

static void pass_time(struct world *world)
{
    uint64_t elapsed_ms = rng_between(&world->rng, 1000, 10000);
    assert_int_equal(machine_fixture_pass_time(world->busy, elapsed_ms),
                     machine_fixture_pass_time(world->quiet, elapsed_ms));
    if (world->max_bytes > 0) {
        assert_true(machine_fixture_summarize(world->busy).item_bytes <= world->max_bytes);
    }
}

static void take_step(struct world *world)
{
    struct buffer command = {0};
    uint64_t choice = rng_below(&world->rng, 100);
    if (choice < 60) {
        for (uint64_t left = rng_between(&world->rng, 1, MAX_PROPOSALS); left > 0; left--) {
            add_proposal(world, &command);
        }
        apply_to_both(world, &command);
    } else if (choice < 62) {
        uint64_t offset = get_oldest_offset(world) + rng_below(&world->rng, 200);
        add_log_operation(&command, (struct log_operation){.kind = LOG_TRIM, .offset = offset},
                          NULL, 0);
        apply_to_both(world, &command);
    } else if (choice < 72) {
        pass_time(world);
    } else if (choice < 90) {
        check_read(world);
    } else if (choice < 95) {
        machine_fixture_save(world->busy);
    } else {
        machine_fixture_reopen(world->busy);
    }
}

static void run(uint64_t seed, uint64_t max_age_ms, uint64_t max_bytes)
{
    print_message("seed %" PRIu64 "\n", seed);
    struct world world = {.rng = {seed},
                          .busy = open_log_fixture(max_age_ms, max_bytes),
                          .quiet = open_log_fixture(max_age_ms, max_bytes),
                          .max_bytes = max_bytes};
    world.quiet->wanted = false;
    for (size_t i = 0; i < sizeof world.noise; i++) {
        world.noise[i] = (uint8_t)rng_next(&world.rng);
    }
    for (size_t step = 0; step < STEPS; step++) {
        take_step(&world);
    }
    assert_int_equal(machine_fixture_digest_state(world.busy).hash,
                     machine_fixture_digest_state(world.quiet).hash);
    machine_fixture_destroy(world.busy);
    machine_fixture_destroy(world.quiet);
    VECTOR_FREE(&world.records);
}

static void replicas_agree_whenever_they_are_saved(void **state)
{
    (void)state;
    run(1, 0, 0);
    run(2, 0, 20000);
    run(3, 0, 30);
    run(4, 120000, 0);
    run(5, 15000, 2000);
    run(6, UINT64_MAX, UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(replicas_agree_whenever_they_are_saved)};
    return cmocka_run_group_tests_name("log_replicas", tests, NULL, NULL);
}
