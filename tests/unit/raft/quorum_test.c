/* Shows what a majority of voters has reached. */
#include "base/macros.h"
#include "groups/raft/quorum.h"
#include "tests/support/unit.h"

static void agreed_value_is_the_highest_that_a_majority_reached(void **state)
{
    (void)state;
    const struct {
        size_t count;
        uint64_t values[RAFT_MAX_VOTERS];
        uint64_t agreed;
    } cases[] = {
        {1, {7}, 7},
        {2, {7, 3}, 3},
        {3, {0, 9, 0}, 0},
        {3, {4, 9, 6}, 6},
        {3, {9, 0, 9}, 9},
        {4, {9, 1, 9, 2}, 2},
        {4, {9, 1, 9, 8}, 8},
        {5, {1, 2, 3, 4, 5}, 3},
        {5, {1, 1, 0, 0, 0}, 0},
        {6, {1, 1, 1, 0, 0, 0}, 0},
        {7, {7, 1, 6, 2, 5, 3, 4}, 4},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct raft_quorum quorum = {0};
        for (size_t voter = 0; voter < cases[i].count; voter++) {
            raft_quorum_add(&quorum, cases[i].values[voter]);
        }
        assert_int_equal(raft_quorum_find_agreed(&quorum), cases[i].agreed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agreed_value_is_the_highest_that_a_majority_reached),
    };
    return cmocka_run_group_tests_name("quorum", tests, NULL, NULL);
}
