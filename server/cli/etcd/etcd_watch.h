/* A watch of all of an etcd's keys, which is read only on request. It has its own loop and
 * connection, so that other calls to etcd do not take its replies in. */
#pragma once

#include "server/cli/etcd/etcd_client.h"

/* Zero is closed. */
struct etcd_watch {
    struct etcd_client *etcd;
    struct client client;
    struct rpc_stream *stream;
    struct buffer inbox; /* Replies, each with its size. */
    size_t taken_bytes;
    struct arena arena;
    struct failure ending;
    bool has_news;
};

/* At the member that has answered last. Close it whatever this returns. */
bool etcd_watch_open(struct etcd_watch *watch, struct etcd_client *etcd, uint64_t start_revision);
void etcd_watch_close(struct etcd_watch *watch);

/* Sets `*reply`, which lasts until the next call, or to NULL if none comes in time. Fails once the
 * watch has ended, with COMPACTED if that is the cause. */
bool etcd_watch_take(struct etcd_watch *watch, uint64_t wait_ms,
                     const Etcdserverpb__WatchResponse **reply);
