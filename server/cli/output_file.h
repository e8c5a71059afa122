/* A file that a command streams its result into. It is written under another name, and gets its own
 * once it is whole and synced. Standard output, a pipe or a device is written directly. */
#pragma once

#include "server/cli/command.h"

struct output_file {
    FILE *stream;
    const char *path;
    const char *draft_path; /* NULL if it is written directly. */
    bool replaces;
};

/* The path `-` is standard output. Only the owner can read a new file. One that exists gets
 * ALREADY_EXISTS, which names --force, unless `replaces`. Close it only after success. */
bool output_file_open(struct cli *cli, const char *path, bool replaces, struct output_file *file);

bool output_file_is_regular(const struct output_file *file);

/* Fails if anything written so far was lost. */
bool output_file_flush(struct cli *cli, const struct output_file *file);

/* Drops a draft that is not whole. Returns whether the file is whole and in place. */
bool output_file_close(struct cli *cli, struct output_file *file, bool is_whole);
