/* The value of --founders: the names and peer addresses of a cluster's first nodes. */
#pragma once

#include "base/arena.h"
#include "groups/common/limits.h"
#include "server/refusal.h"
#include "storage/stamp.h"

struct listed_founder {
    const char *name;
    const char *address;
};

struct founder_list {
    struct listed_founder *founders; /* In order of name. */
    size_t count;
    uint8_t digest[STAMP_DIGEST_BYTES]; /* Whatever the order and spacing of the text. */
};

/* Reads NAME=HOST:PORT items, separated by commas or white space, into `arena`. */
bool founder_list_parse(const char *text, struct arena *arena, struct founder_list *list,
                        struct refusal *refusal);

/* The list of a node that was given none. Its digest is zero, and it has no address. */
struct founder_list founder_list_make_single(const char *name, struct arena *arena);

/* The founder's index, or the count if there is none of this name. */
size_t founder_list_find(const struct founder_list *list, const char *name);

bool founder_check_name(const char *name, struct refusal *refusal);
