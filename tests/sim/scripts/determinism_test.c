/* A seed must replay exactly, or a failure could not be studied. */
#include <stdio.h>
#include <unistd.h>

#include "tests/sim/run.h"
#include "tests/support/unit.h"

/* The run's whole trace, and then its digest of every frame, answer and stored state. */
static struct buffer record(uint64_t seed)
{
    FILE *file = tmpfile();
    assert_non_null(file);
    fflush(stdout);
    int own_output = dup(STDOUT_FILENO);
    dup2(fileno(file), STDOUT_FILENO);
    uint64_t situations[SITUATION_COUNT] = {0};
    uint64_t digest = run_seed(seed, true, situations);
    fflush(stdout);
    dup2(own_output, STDOUT_FILENO);
    close(own_output);

    struct buffer bytes = {0};
    size_t size = lseek(fileno(file), 0, SEEK_END);
    assert_int_equal(pread(fileno(file), buffer_extend(&bytes, size), size, 0), size);
    fclose(file);
    buffer_append_u64(&bytes, digest);
    return bytes;
}

/* Another run in between leaves the heap, and so every pointer, different. */
static void a_seed_gives_the_same_run_byte_for_byte(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        struct buffer first = record(seed);
        struct buffer other = record(seed + 100);
        struct buffer again = record(seed);
        assert_true(first.size > 10 * KIB);
        assert_true(slice_equal(buffer_slice(&first), buffer_slice(&again)));
        assert_false(slice_equal(buffer_slice(&first), buffer_slice(&other)));
        buffer_free(&first);
        buffer_free(&other);
        buffer_free(&again);
    }
}

static void tracing_changes_nothing(void **state)
{
    (void)state;
    uint64_t situations[SITUATION_COUNT] = {0};
    struct buffer traced = record(9);
    struct buffer digest = {0};
    buffer_append_u64(&digest, run_seed(9, false, situations));
    assert_slice_equal(slice_skip(buffer_slice(&traced), traced.size - digest.size),
                       buffer_slice(&digest));
    buffer_free(&traced);
    buffer_free(&digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_gives_the_same_run_byte_for_byte),
        cmocka_unit_test(tracing_changes_nothing),
    };
    return cmocka_run_group_tests_name("determinism", tests, NULL, NULL);
}
