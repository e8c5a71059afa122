/* What `watch` prints: a line or a JSON document for each event of a source. */
#pragma once

#include "groups/feed/subscriber.h"
#include "server/cli/command.h"

void watch_print_change(const struct cli *cli, const struct feed_source *source,
                        const Flotilla__V1__Change *change, bool is_contents);
void watch_print_record(const struct cli *cli, const struct feed_source *source,
                        const Flotilla__V1__FeedRecord *record);
void watch_print_checkpoint(const struct cli *cli, const struct feed_source *source,
                            uint64_t next_offset);
/* An event that is only its name. */
void watch_print_event(const struct cli *cli, const struct feed_source *source, const char *event);
