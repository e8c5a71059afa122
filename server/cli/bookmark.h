/* A file in which a command keeps its place between runs. Its one line is
 *
 *   MARK VERSION WORD
 *   WORD, in base64url: the content | u32 its CRC-32C
 */
#pragma once

#include "server/cli/command.h"

struct bookmark_kind {
    const char *mark;
    const char *version;
    const char *noun; /* As in "cursor file". */
    const char *task; /* As in "watch". */
};

/* Gives the content, in cli->arena; its data is NULL if the file is missing or empty. `*path`
 * becomes the one to write to. */
bool bookmark_read(struct cli *cli, const struct bookmark_kind *kind, const char **path,
                   struct slice *content);

/* For content that cannot be decoded. Returns false. */
bool bookmark_refuse_damaged(struct cli *cli, const struct bookmark_kind *kind, const char *path);

/* Replaces the file, atomically and durably. */
bool bookmark_write(struct cli *cli, const struct bookmark_kind *kind, const char *path,
                    struct slice content);
