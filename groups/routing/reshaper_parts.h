/* The inside of a reshaper: reshaper.c decides, reshape_attempts.c asks the catalog to begin, and
 * reshape_steps.c sees through what it has begun. */
#pragma once

#include "base/containers.h"
#include "groups/routing/directory.h"
#include "groups/routing/reshaper.h"

enum {
    RESHAPE_REQUEST_MS = 5000, /* For one request to a shard or the catalog, or for its effect. */
    /* An automatic split leaves each side at least this fraction of the size or load that calls for
     * one, and a shard merges only far below that. So neither undoes the other. */
    RESHAPE_SMALLER_SIDE = 4,
    RESHAPE_SMALL = 8,
    RESHAPE_COLD = 32,
};

struct reshaper {
    struct router *router;
    struct reshaper_tuning tuning;
    struct led_group *groups; /* By id. */
    size_t busy_count;        /* Attempts and drivers. */
};

/* A group that this loop leads, or led when an attempt or a driver started that is still at work.
 */
struct led_group {
    struct reshaper *reshaper;
    uint64_t id;
    bool leading;
    bool attempting;
    bool driving;
    uint64_t bytes;
    /* Since when it has been hot, or small and cold; or RESHAPE_NEVER. */
    uint64_t hot_since_ms;
    uint64_t calm_since_ms;
    /* Unless zero, a search at this size found no key to split at. */
    uint64_t unsplittable_bytes;
    uint64_t searched_ms;
    uint64_t next_attempt_ms;
    unsigned failure_count;  /* Of attempts in a row. */
    uint64_t alarm_clock_ms; /* When it is next reviewed unasked, or RESHAPE_NEVER. */
    UT_hash_handle hh;
};

#define RESHAPE_NEVER UINT64_MAX

uint64_t reshaper_get_now_ms(const struct reshaper *reshaper);
/* Small enough to merge. */
bool reshaper_is_small(const struct reshaper *reshaper, uint64_t bytes);

/* Proposes a command that is harmless if it is repeated or late. */
void reshaper_ask_catalog(struct reshaper *reshaper,
                          const Flotilla__Disk__V1__CatalogCommand *command,
                          host_reply_handler *on_reply, void *context);

/* Each of these ends later, with reshaper_end_attempt(). */
void reshape_attempt_split_by_size(struct led_group *led, bool hashed);
void reshape_attempt_split_by_load(struct led_group *led, bool hashed);
void reshape_attempt_merge(struct led_group *led, uint64_t keeper_group_id);
void reshape_attempt_set_alarm(struct led_group *led, bool oversized);
/* May free `led`, as may the last one. */
void reshaper_end_attempt(struct led_group *led, const struct status *status);

/* Works until the directory no longer shows the group's reshaping, or the group is led elsewhere.
 * Ends later, with reshaper_end_driving(). */
void reshape_steps_drive(struct led_group *led, const struct directory_group *group);
void reshaper_end_driving(struct led_group *led, bool closed);
