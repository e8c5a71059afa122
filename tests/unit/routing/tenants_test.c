/* Which tenant a group belongs to. */
#include "groups/routing/tenants/tenants.h"

#include "tests/support/unit.h"

static void a_group_belongs_to_the_longest_prefix(void **state)
{
    (void)state;
    char *names[] = {"shop", "", "shop-a", "shop-aa", "shop-b", "z"};
    StoredTenant tenants[COUNT_OF(names)];
    StoredTenant *list[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        tenants[i] = (StoredTenant)FLOTILLA__DISK__V1__CATALOG_TENANT__INIT;
        tenants[i].name = names[i];
        tenants[i].is_prefix = i > 0;
        list[i] = &tenants[i];
    }
    StoredTenants all = FLOTILLA__DISK__V1__CATALOG_TENANTS__INIT;
    all.tenants = list;
    all.n_tenants = COUNT_OF(names);
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_TENANTS;
    change.tenants = &all;
    struct directory *directory = directory_create();
    directory_apply(directory, &change);

    const char *groups[] = {"shop", "shop-ab", "shop-aaa", "shop-b", "zz", "shop-c", "a"};
    const size_t expected[] = {1, 2, 3, 4, 5, 1, 1};
    Flotilla__Disk__V1__CatalogSource source = FLOTILLA__DISK__V1__CATALOG_SOURCE__INIT;
    struct directory_group group = {.kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG,
                                    .source = &source};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        group.name = groups[i];
        assert_int_equal(tenants_find_group(directory, &group), expected[i]);
    }
    source.staged = &(Flotilla__Disk__V1__StagedRestore)FLOTILLA__DISK__V1__STAGED_RESTORE__INIT;
    assert_int_equal(tenants_find_group(directory, &group), TENANT_NONE);
    directory_destroy(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_group_belongs_to_the_longest_prefix)};
    return cmocka_run_group_tests_name("tenants", tests, NULL, NULL);
}
