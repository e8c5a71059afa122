/* Shows which witnesses the catalog takes, and when it lets one go. */
#include <stdio.h>

#include "tests/unit/machines/catalog_fixture.h"

static struct catalog *catalog;

static int set_up(void **state)
{
    (void)state;
    catalog = found(5);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    destroy(catalog);
    return 0;
}

static enum reason add(char *name, ProtobufCBinaryData key)
{
    Flotilla__Disk__V1__CatalogWitness *witness = NEW(catalog, catalog_witness);
    witness->name = name;
    witness->public_key = key;
    return apply_checked(catalog, COMMAND(ADD_WITNESS, .add_witness = witness));
}

static enum reason remove_witness(char *name)
{
    return apply_checked(catalog, COMMAND(REMOVE_WITNESS, .remove_witness = name));
}

/* As a node that starts is told. */
static size_t count_stored(void)
{
    reopen(catalog);
    VECTOR_FOREACH (change, &catalog->changes) {
        if ((*change)->what_case == WHAT(WITNESSES)) {
            return (*change)->witnesses->n_witnesses;
        }
    }
    return 0;
}

static void no_name_or_key_is_taken_twice_and_none_is_replaced(void **state)
{
    (void)state;
    assert_int_equal(add("ada", make_pin(catalog, 1)), REASON_OK);

    assert_int_equal(add("ada", make_pin(catalog, 2)), REASON_ALREADY_EXISTS);
    assert_int_equal(add("ben", make_pin(catalog, 1)), REASON_ALREADY_EXISTS);
    assert_int_equal(add("ben", (ProtobufCBinaryData){0}), REASON_INVALID_ARGUMENT);
    assert_int_equal(add("b n", make_pin(catalog, 2)), REASON_INVALID_ARGUMENT);
    assert_int_equal(count_stored(), 1);
}

static void witnesses_are_bounded(void **state)
{
    (void)state;
    for (int i = 0; i <= CATALOG_MAX_WITNESSES; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        assert_int_equal(add(name, make_pin(catalog, i)),
                         i < CATALOG_MAX_WITNESSES ? REASON_OK : REASON_PRECONDITION_FAILED);
    }
    assert_int_equal(count_stored(), CATALOG_MAX_WITNESSES);
}

static void no_witness_goes_while_a_group_needs_recovering(void **state)
{
    (void)state;
    create_group_on(catalog, "events", "345");
    assert_int_equal(add("ada", make_pin(catalog, 1)), REASON_OK);

    /* The catalog has its quorum, and the log has not. */
    catalog->silent_node_id = 4;
    catalog->other_silent_node_id = 5;
    assert_int_equal(remove_witness("ada"), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "has no live quorum");
    assert_int_equal(count_stored(), 1);

    catalog->other_silent_node_id = 0;
    assert_int_equal(remove_witness("ada"), REASON_OK);
    assert_int_equal(count_stored(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(no_name_or_key_is_taken_twice_and_none_is_replaced, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(witnesses_are_bounded, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_witness_goes_while_a_group_needs_recovering, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("catalog witnesses", tests, NULL, NULL);
}
