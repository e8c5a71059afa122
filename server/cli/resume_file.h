/* The bookmark in which `import` notes each round before it sends it. Its content is the fields of
 * a resume_point, in order, each a u64. */
#pragma once

#include "server/cli/command.h"

/* Some first pairs of the input, as they are to be stored. */
struct pair_tally {
    uint64_t count;
    uint64_t hash;
};

struct resume_point {
    uint64_t import_id;
    uint64_t target; /* A hash of the cluster's and the keyspace's identity. */
    uint64_t done_count;
    struct pair_tally sent;  /* Those that are done, and the round. */
    struct pair_tally whole; /* Zero if the input is a pipe. */
};

/* Leaves `point` alone if the file is missing or empty. `*path` becomes the one to write to. */
bool resume_file_read(struct cli *cli, const char **path, struct resume_point *point);
bool resume_file_write(struct cli *cli, const char *path, const struct resume_point *point);
