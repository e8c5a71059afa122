/* A backup that a command reads, from a file or from standard input. */
#pragma once

#include "groups/backup/outline.h"
#include "server/cli/command.h"
#include "server/cli/progress.h"

/* Zero is closed. */
struct backup_file {
    struct backup_input input;
    const char *name; /* For messages. */
    FILE *stream;
    off_t start;
    uint64_t size; /* Zero if it is not known. */
    int read_error;
    FILE *spool; /* A copy without a name, of what cannot be read twice. */
    const char *spool_directory;
    int spool_error;

    struct backup_decoder decoder;
    struct backup_outline outline;
    struct progress progress;
};

/* Opens it, and checks all of it. The path `-` is standard input. Close it whatever this returns.
 */
bool backup_file_verify(struct cli *cli, const char *path, bool will_reread,
                        struct backup_file *file);

/* Puts `input` back at the start. */
bool backup_file_rewind(struct cli *cli, struct backup_file *file);

/* Fails with IO_ERROR if `input` has ended early for an error. */
bool backup_file_check_reads(struct cli *cli, const struct backup_file *file);

void backup_file_close(struct backup_file *file);
