/* Makes the calls of a backup or a restore, and lets Ctrl-C end either in an orderly way. */
#pragma once

#include "groups/backup/calls.h"
#include "groups/common/status.h"
#include "server/cli/command.h"

/* Unless --timeout was given, lets each call outlast an election or a restart. From now on the
 * first SIGINT, SIGTERM or SIGHUP is only noted. */
void caller_begin(struct cli *cli);

/* Fails with INTERRUPTED after such a signal. */
bool caller_check_running(struct failure *failure);

/* As client_call(). */
const void *caller_call(struct client *client, const struct backup_call *call, struct arena *arena,
                        struct failure *failure);

/* Returns false. */
bool caller_fail(struct failure *failure, const struct status *status);
