/* Puts pairs into a keyspace in rounds. A round goes out as several batches at once, each to its
 * leader, and is settled before the next. Of the pairs of one key, the last one added wins.
 *
 * A put's request id is made of the import's id and the pair's number. So whatever an earlier run
 * of the same import left on its way cannot take effect after the same round was sent again. */
#pragma once

#include "server/cli/command.h"
#include "server/cli/pairs/pair.h"

enum { IMPORTER_MAX_BATCHES = 32 };

/* `keyspace` outlives it. Failures go to cli->failure. */
struct importer *importer_create(struct cli *cli, const char *keyspace, uint64_t import_id);
void importer_destroy(struct importer *importer);

/* Copies the pair, which must be within the limits, into the round. `line` is for errors, and may
 * be zero. */
void importer_add(struct importer *importer, const struct pair *pair, uint64_t number,
                  uint64_t line);

/* Whether the round holds as much as this many batches do: 1,024 pairs or 1 MiB each. */
bool importer_is_full(const struct importer *importer, size_t batch_count);

/* Ends the round. It gives up once no put has succeeded for the timeout, and any may then be done.
 */
bool importer_send(struct importer *importer);
