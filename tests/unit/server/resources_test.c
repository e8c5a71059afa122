/* Limits, from control groups as hosts and containers lay them out. */
#include "server/config/resources.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "tests/support/unit.h"

#define GIB_OF(count) ((count)*UINT64_C(1024) * MIB)

enum { MACHINE_CORES = 64, MACHINE_GIB = 256 };

struct layout {
    const char *membership;
    const char *files[6][2]; /* Paths under the root, and their texts. */
    struct resources expected;
};

static void write_file(const char *root, const char *name, const char *text)
{
    char *path = alloc_format("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
    free(path);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void check(struct layout layout)
{
    char root[] = "/tmp/flotilla-resources-XXXXXX";
    assert_non_null(mkdtemp(root));
    if (layout.membership != NULL) {
        write_file(root, "membership", layout.membership);
    }
    for (size_t i = 0; i < COUNT_OF(layout.files) && layout.files[i][0] != NULL; i++) {
        write_file(root, layout.files[i][0], layout.files[i][1]);
    }
    char *membership = alloc_format("%s/membership", root);
    struct resources found = resources_limit(MACHINE_CORES, GIB_OF(MACHINE_GIB), membership, root);
    free(membership);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    assert_int_equal(found.cores, layout.expected.cores);
    assert_int_equal(found.memory_bytes, layout.expected.memory_bytes);
}

static void version_2_is_read_in_a_container(void **state)
{
    (void)state;
    check((struct layout){"0::/\n",
                          {{"memory.max", "2147483648\n"}, {"cpu.max", "250000 100000\n"}},
                          {3, GIB_OF(2)}});
}

static void the_tightest_of_a_service_and_its_slices_counts(void **state)
{
    (void)state;
    check((struct layout){"0::/a.slice/b:c.service\n",
                          {{"a.slice/b:c.service/memory.max", "8589934592\n"},
                           {"a.slice/b:c.service/memory.high", "4294967296\n"},
                           {"a.slice/b:c.service/cpu.max", "max 100000\n"},
                           {"a.slice/memory.max", "17179869184\n"},
                           {"a.slice/cpu.max", "400000 50000\n"},
                           {"a.slice/other.service/memory.max", "4096\n"}},
                          {8, GIB_OF(4)}});
}

static void version_1_is_read_where_the_own_group_is_mounted_as_the_top(void **state)
{
    (void)state;
    check(
        (struct layout){"5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n",
                        {{"memory/memory.limit_in_bytes", "1073741824\n"},
                         {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                         {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
                        {1, GIB_OF(1)}});
}

static void what_is_unlimited_missing_or_garbled_limits_nothing(void **state)
{
    (void)state;
    const struct resources whole = {MACHINE_CORES, 0};
    check((struct layout){.expected = whole});
    check((struct layout){
        "0::/\n", {{"memory.max", "max\n"}, {"cpu.max", "9900000 100000\n"}}, whole});
    check((struct layout){"\nx\n1:\n0::/", {{"memory.max", ""}, {"cpu.max", "5 0\n"}}, whole});
    check((struct layout){"2:memory:/a\n1:cpu:/\n",
                          {{"memory/a/memory.limit_in_bytes", "9223372036854771712\n"},
                           {"cpu/cpu.cfs_quota_us", "-1\n"},
                           {"cpu/cpu.cfs_period_us", "100000\n"}},
                          whole});
}

static void loops_follow_the_cores_as_far_as_the_memory_goes(void **state)
{
    (void)state;
    assert_int_equal(resources_choose_loops((struct resources){1, 0}), 1);
    assert_int_equal(resources_choose_loops((struct resources){16, 0}), 8);
    assert_int_equal(resources_choose_loops((struct resources){16, GIB_OF(32)}), 8);
    assert_int_equal(resources_choose_loops((struct resources){16, GIB_OF(2)}), 2);
    assert_int_equal(resources_choose_loops((struct resources){16, 64 * MIB}), 1);
}

static void the_cache_takes_a_quarter_of_a_limit(void **state)
{
    (void)state;
    assert_int_equal(resources_choose_cache_bytes((struct resources){4, 0}), 256 * MIB);
    assert_int_equal(resources_choose_cache_bytes((struct resources){4, GIB_OF(32)}), GIB_OF(8));
    assert_int_equal(resources_choose_cache_bytes((struct resources){4, MIB}), 8 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_is_read_in_a_container),
        cmocka_unit_test(the_tightest_of_a_service_and_its_slices_counts),
        cmocka_unit_test(version_1_is_read_where_the_own_group_is_mounted_as_the_top),
        cmocka_unit_test(what_is_unlimited_missing_or_garbled_limits_nothing),
        cmocka_unit_test(loops_follow_the_cores_as_far_as_the_memory_goes),
        cmocka_unit_test(the_cache_takes_a_quarter_of_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
