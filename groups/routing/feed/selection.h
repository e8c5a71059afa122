/* What a subscriber asked for under one id: checks it, and makes its sources. */
#pragma once

#include "groups/routing/feed/bookmark.h"
#include "groups/routing/feed/stream.h"

enum start_kind { START_NOW, START_CONTENTS, START_TIME, START_MARK };

/* Where a source begins, as far as its bookmarks do not say. */
struct start {
    enum start_kind kind;
    uint64_t value;
    const struct bookmark *bookmarks;
    size_t bookmark_count;
};

/* It lasts while it is open or has a source. */
struct selection {
    struct feed_stream *stream;
    uint64_t id;
    bool open;
    UT_hash_handle hh;
    LIST_HEAD(, source) sources;
    size_t kept_bytes;

    struct slice key_prefix;
    uint32_t filter; /* See struct bookmark. */
    bool previous_values;
    bool history_as_rows;
    uint32_t interval_ms;
    uint32_t refresh_interval_ms;

    bool accepted;
    size_t unintroduced_count; /* Of its sources. */

    /* The rest is for a group prefix. */
    char *group_prefix;
    uint64_t last_group_id; /* It has looked at those up to this one. */
    uint64_t restore_count; /* Likewise for restored groups, which get their names late. */
    struct timer timer;

    uint8_t key_prefix_bytes[];
};

/* Sends a refusal if it cannot. Unless `catalog_current`, the directory may lack a group. */
void selection_add(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                   bool catalog_current);

void selection_refuse(struct feed_stream *stream, uint64_t id, const struct status *status);

/* An id that is not open is ignored. */
void selection_drop(struct feed_stream *stream, uint64_t id);

void selection_take_new_groups(struct selection *selection);

/* Whether the stream's caller may still read all that it follows. */
bool selection_check_rights(const struct selection *selection, struct status *status);

/* Frees it, unless it has sources. */
void selection_close(struct selection *selection);

/* One of its sources has sent its first handshake, or never will. */
void selection_count_introduced(struct selection *selection);

/* One of its sources has been destroyed. May free the selection. */
void selection_notice_loss(struct selection *selection);
