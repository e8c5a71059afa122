/* One page of a scan, merged from shards' results as they arrive, in memory of the page's size.
 *
 * A shard that stopped early has said nothing about what follows, so the page must not reach past
 * the earliest such stop: its horizon. Cutting the page to its limits sets a horizon too. */
#pragma once

#include "groups/machines/kv/kv_command.h"

struct kv_page {
    bool reverse;
    size_t max_items;
    size_t max_bytes; /* The first item may exceed it. */

    KvItem **items; /* In the order of the scan. */
    size_t count;
    size_t bytes;
    struct buffer horizon; /* Empty if there is none. */
};

/* Copies what it keeps. */
void kv_page_merge(struct kv_page *page, const KvResult *result);

void kv_page_free(struct kv_page *page);
