/* A cluster of one node that runs only while `restore --data-dir` fills it. It lives in a folder
 * inside the data directory, and `serve` refuses that until the node's files have moved up. */
#pragma once

#include "server/cli/command.h"
#include "server/dev/child.h"

/* It starts with only `directory` and `node_name` set. */
struct nursery {
    const char *directory;
    const char *node_name;
    struct client client; /* Of the node. */

    bool is_locked;
    int lock_fd;
    const char *draft_path; /* NULL until it is made. */
    struct dev_child node;
};

/* Takes the directory, which is new or empty, or has what an interrupted restore has left. */
bool nursery_claim(struct cli *cli, struct nursery *nursery);

bool nursery_start(struct cli *cli, struct nursery *nursery);

/* Always call it. Stops the node, and keeps its files only if `is_whole`. Returns whether it has.
 */
bool nursery_close(struct cli *cli, struct nursery *nursery, bool is_whole);
