/* The life of a scrub's alarm in the catalog. */
#include "tests/unit/machines/catalog_fixture.h"

#define REPAIR(name) FLOTILLA__DISK__V1__REPAIR__REPAIR_##name

/* With no node for zero. Returns the alarm as it then is. */
static const Flotilla__Disk__V1__CatalogDamage *
report(struct catalog *catalog, uint64_t alarm_id, Flotilla__Disk__V1__Repair repair, uint64_t node)
{
    Flotilla__Disk__V1__CatalogCommand__RecordDamage *command =
        NEW(catalog, catalog_command__record_damage);
    command->group_id = DEFAULT_SHARD_ID;
    command->damage = NEW(catalog, catalog_damage);
    command->damage->alarm_id = alarm_id;
    command->damage->repair = repair;
    command->damage->node_ids = &node;
    command->damage->n_node_ids = node != 0;
    assert_int_equal(apply_checked(catalog, COMMAND(RECORD_DAMAGE, .record_damage = command)),
                     REASON_OK);
    return catalog->groups[DEFAULT_SHARD_ID]->damage;
}

static void an_alarm_is_mended_only_by_a_scrub_that_heard_its_nodes(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_null(report(catalog, 1, REPAIR(MENDED), 0));
    assert_int_equal(report(catalog, 2, REPAIR(NO_MAJORITY), 3)->alarm_id, 2);
    assert_int_equal(report(catalog, 3, REPAIR(REBUILDING), 3)->alarm_id, 2);
    assert_int_equal(report(catalog, 4, REPAIR(MENDED), 3)->repair, REPAIR(REBUILDING));
    assert_int_equal(report(catalog, 5, REPAIR(MENDED), 1)->repair, REPAIR(MENDED));
    reopen(catalog);
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->damage->node_ids[0], 3);
    assert_int_equal(report(catalog, 6, REPAIR(REBUILDING), 3)->alarm_id, 6);
    destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alarm_is_mended_only_by_a_scrub_that_heard_its_nodes),
    };
    return cmocka_run_group_tests_name("catalog_damage", tests, NULL, NULL);
}
