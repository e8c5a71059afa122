/* Follows a scan through its pages, at the shards' leaders where it can. */
#pragma once

#include "flotilla/v1/kv.pb-c.h"
#include "server/cli/command.h"

/* The page lasts for the call. Returns false once it has set cli->failure. */
typedef bool scan_page_callback(struct cli *cli, const Flotilla__V1__ScanResponse *page,
                                void *context);

/* Sets the request's `limit` and `page_token`. A `limit` of zero is none. Adds up the pages' counts
 * in `*count`. */
bool scan_pages_follow(struct cli *cli, Flotilla__V1__ScanRequest *request, uint64_t limit,
                       scan_page_callback *on_page, void *context, uint64_t *count);
