/* Debian 12's libuv knows no quota of processor time, and only the top of version 1's memory. */
#include "server/config/resources.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/alloc.h"

enum { UNLIMITED_CACHE_BYTES = 256 * MIB, MIN_CACHE_BYTES = 8 * MIB };

/* The first or second number in the file. It is 0 if there is none, as for `max` and `-1`. */
static uint64_t read_number(const char *folder, const char *name, bool wants_second)
{
    char *path = alloc_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL) {
        return 0;
    }
    char line[64];
    char *rest = fgets(line, sizeof line, file);
    (void)fclose(file);
    if (rest == NULL) {
        return 0;
    }
    long long number = strtoll(rest, &rest, 10);
    number = wants_second ? strtoll(rest, NULL, 10) : number;
    return (uint64_t)MAX(number, 0);
}

static void lower(uint64_t *value, uint64_t limit)
{
    if (limit > 0 && limit < *value) {
        *value = limit;
    }
}

static void lower_cores(struct resources *resources, uint64_t quota_us, uint64_t period_us)
{
    if (period_us > 0) {
        lower(&resources->cores, (quota_us + period_us - 1) / period_us);
    }
}

static void apply_group(struct resources *resources, const char *folder)
{
    lower(&resources->memory_bytes, read_number(folder, "memory.max", false));
    lower(&resources->memory_bytes, read_number(folder, "memory.high", false));
    lower(&resources->memory_bytes, read_number(folder, "memory.limit_in_bytes", false));
    lower_cores(resources, read_number(folder, "cpu.max", false),
                read_number(folder, "cpu.max", true));
    lower_cores(resources, read_number(folder, "cpu.cfs_quota_us", false),
                read_number(folder, "cpu.cfs_period_us", false));
}

/* The line is ID:CONTROLLERS:PATH, with no controllers in version 2. A container may have its own
 * group mounted as the top while PATH is still the host's, so a missing folder ends nothing. */
static void apply_hierarchy(struct resources *resources, const char *root, char *line)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    char *path = strsep(&line, "\n");
    for (bool goes_on = path != NULL; goes_on;) {
        char *folder = alloc_format("%s/%s%s", root, controllers, path);
        apply_group(resources, folder);
        free(folder);
        char *slash = strrchr(path, '/');
        goes_on = slash != NULL;
        if (goes_on) {
            *slash = '\0';
        }
    }
}

struct resources resources_limit(uint64_t cores, uint64_t memory_bytes, const char *membership,
                                 const char *root)
{
    struct resources resources = {cores, memory_bytes};
    FILE *file = fopen(membership, "re");
    if (file != NULL) {
        char *line = NULL;
        for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
            apply_hierarchy(&resources, root, line);
        }
        free(line);
        (void)fclose(file);
    }
    resources.memory_bytes = resources.memory_bytes < memory_bytes ? resources.memory_bytes : 0;
    return resources;
}

struct resources resources_find(void)
{
    /* libuv reports 0 if /proc/meminfo is hidden. */
    uint64_t memory_bytes = uv_get_total_memory();
    return resources_limit(uv_available_parallelism(),
                           memory_bytes > 0 ? memory_bytes : UINT64_C(1) << 60, "/proc/self/cgroup",
                           "/sys/fs/cgroup");
}

uint64_t resources_choose_cache_bytes(struct resources resources)
{
    return resources.memory_bytes > 0 ? MAX(resources.memory_bytes / 4, MIN_CACHE_BYTES)
                                      : UNLIMITED_CACHE_BYTES;
}

/* Each loop has a state worker, which takes the other half of the cores. */
uint64_t resources_choose_loops(struct resources resources)
{
    uint64_t loops = resources.cores / 2;
    if (resources.memory_bytes > 0) {
        loops = MIN(loops, resources.memory_bytes / RESOURCES_LOOP_BYTES);
    }
    return MAX(loops, 1);
}
