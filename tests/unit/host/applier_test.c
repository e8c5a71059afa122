/* What a broken invariant inside a state machine does to the process. */
#include "groups/host/applier.h"

#include <stdio.h>

#include "base/assert.h"
#include "base/blame.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "tests/support/unit.h"

static char stop[256];
static jmp_buf after_stop;
static bool is_sane;

static void jump_away(enum fatal_cause cause, const char *message)
{
    snprintf(stop, sizeof stop, "%d %s", cause, message);
    longjmp(after_stop, 1);
}

static void tick(struct machine *machine, const struct raft_entry *entry)
{
    (void)machine;
    (void)entry;
    ASSERT(is_sane);
}

static void an_assertion_is_blamed_on_a_machine_only_while_that_runs(void **state)
{
    (void)state;
    static const struct machine_type type = {.tick = tick};
    static struct state_worker worker;
    static struct applier applier;
    state_worker_init(&worker, NULL, NULL);
    applier_init(&applier, &type, (struct log_id){.group_id = 7});
    applier.worker = &worker;
    applier.applied.term = 1;
    struct raft_entry header = {
        .kind = RAFT_ENTRY_TICK, .term = 1, .index = 1, .body_crc = checksum_crc32c(SLICE_EMPTY)};
    struct raft_entry *entry = raft_entry_create(&header, SLICE_EMPTY);

    fatal_set_hook(jump_away);
    if (setjmp(after_stop) == 0) {
        applier_apply(&applier, entry, NULL);
    }
    fatal_set_hook(NULL);
    assert_non_null(strstr(stop, "69 the state machine of group 7 failed: assertion failed at "));
    assert_non_null(strstr(stop, ": is_sane"));

    is_sane = true;
    applier_apply(&applier, entry, NULL);
    assert_int_equal(blame_get_group_id(), 0);
    raft_entry_release(entry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_assertion_is_blamed_on_a_machine_only_while_that_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
