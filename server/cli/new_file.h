/* A file that must not replace another, because that may be a key. */
#pragma once

#include <sys/types.h>

#include "server/cli/command.h"

/* Writes and syncs it. Fails with ALREADY_EXISTS or IO_ERROR, and then leaves nothing behind. */
bool new_file_write(struct cli *cli, const char *path, mode_t mode, struct slice text);
