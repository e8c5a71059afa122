/* Splits and merges the shards that this loop leads: starts them by size and load, and drives those
 * that the catalog has begun to their end. It keeps nothing that a new leader would need. */
#pragma once

#include "groups/routing/router.h"

/* Zero switches each off. */
struct reshaper_tuning {
    uint64_t split_bytes;    /* Of keys and values. */
    uint64_t split_rate;     /* Requests a second, */
    uint64_t split_delay_ms; /* sustained for this long. */
    uint64_t merge_delay_ms; /* For which a shard must have been small and cold. */
};

struct reshaper_tuning reshaper_get_default_tuning(void);

/* Uses the router only later, so it can be made before the router's host. */
struct reshaper *reshaper_create(struct router *router, const struct reshaper_tuning *tuning);
/* After host_destroy(). */
void reshaper_destroy(struct reshaper *reshaper);

/* The directory's record of the group has changed. */
void reshaper_hear_group(struct reshaper *reshaper, uint64_t group_id);
/* The whole directory was replaced. */
void reshaper_hear_directory(struct reshaper *reshaper);

/* A replica of this loop has begun or ceased to lead, or has news while it leads. */
struct host_activity;
void reshaper_hear_activity(struct reshaper *reshaper, const struct host_activity *activity);

struct directory_group;

/* Fails with NO_SPACE during a disk alarm of a live member, which could not split the shard: every
 * member copies half of it, and the child's keys wait for that. */
bool reshaper_check_disk_space(const struct router *router, const struct directory_group *group,
                               struct status *status);
