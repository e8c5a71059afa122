/* Looks a selection's target up, and for a group prefix goes on looking. */
#include "groups/routing/feed/selection.h"

#include <inttypes.h>

#include "base/message.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/access/access.h"
#include "groups/routing/feed/selection_checks.h"
#include "groups/routing/feed/source.h"
#include "groups/routing/router_parts.h"

enum {
    DEFAULT_INTERVAL_MS = 1000,
    DEFAULT_REFRESH_INTERVAL_MS = 60 * 1000,
    MAX_SOURCES = 65536, /* Of a stream. */
    MAX_HUB_KEPT_BYTES = 256 * MIB,
};

static bool check_room(const struct feed_stream *stream, size_t source_count, struct status *status)
{
    if (stream->source_count + source_count > MAX_SOURCES) {
        return status_fail(status, REASON_TOO_LARGE,
                           "a stream follows at most %d sources; use several", MAX_SOURCES);
    }
    return stream->hub->kept_bytes < MAX_HUB_KEPT_BYTES ||
           status_fail(status, REASON_OVERLOADED,
                       "this node follows too much already; drop some, or try another node");
}

static void keep_bytes(struct selection *selection, size_t bytes)
{
    selection->kept_bytes += bytes;
    selection->stream->hub->kept_bytes += bytes;
}

static struct selection *open_selection(struct feed_stream *stream,
                                        const Flotilla__V1__Selection *asked)
{
    struct slice key_prefix = slice_from_field(asked->key_prefix);
    struct selection *selection = alloc_bytes(sizeof *selection + key_prefix.size);
    *selection = (struct selection){
        .stream = stream,
        .id = asked->id,
        .open = true,
        .key_prefix = slice_make(selection->key_prefix_bytes, key_prefix.size),
        .filter = checksum_crc32c(key_prefix),
        .previous_values = asked->previous_values,
        .history_as_rows = asked->history_as_rows,
        .interval_ms = asked->interval_ms != 0 ? asked->interval_ms : DEFAULT_INTERVAL_MS,
        .refresh_interval_ms = asked->refresh_interval_ms != 0 ? asked->refresh_interval_ms
                                                               : DEFAULT_REFRESH_INTERVAL_MS,
    };
    slice_copy_to(key_prefix, selection->key_prefix_bytes);
    keep_bytes(selection, sizeof *selection + key_prefix.size);
    HASH_ADD_U64(stream->selections, id, selection);
    return selection;
}

static void accept_if_introduced(struct selection *selection)
{
    if (selection->open && !selection->accepted && selection->unintroduced_count == 0) {
        selection->accepted = true;
        Flotilla__V1__SubscribeResponse response = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
        response.accepted = &selection->id;
        response.n_accepted = 1;
        stream_send(selection->stream, &response);
    }
}

void selection_count_introduced(struct selection *selection)
{
    selection->unintroduced_count--;
    accept_if_introduced(selection);
}

void selection_close(struct selection *selection)
{
    struct feed_stream *stream = selection->stream;
    if (selection->open) {
        selection->open = false;
        HASH_DEL(stream->selections, selection);
        timers_cancel(&stream->hub->timers, &selection->timer);
    }
    if (LIST_EMPTY(&selection->sources)) {
        stream->hub->kept_bytes -= selection->kept_bytes;
        free(selection->group_prefix);
        free(selection);
    }
}

void selection_notice_loss(struct selection *selection)
{
    if (!selection->open || selection->group_prefix == NULL) {
        selection_close(selection);
    }
}

static struct selection *find_selection(const struct feed_stream *stream, uint64_t id)
{
    struct selection *selection = NULL;
    HASH_FIND_U64(stream->selections, &id, selection);
    return selection;
}

void selection_drop(struct feed_stream *stream, uint64_t id)
{
    struct selection *selection = find_selection(stream, id);
    if (selection == NULL) {
        return;
    }
    struct source *source = NULL;
    LIST_FOREACH (source, &selection->sources, selection_link) {
        source_end(source, END_CAUSE(DROPPED));
    }
    selection_close(selection);
}

/* ---- Rights ---- */

static bool check_read(const struct feed_stream *stream, struct resource resource,
                       struct status *status)
{
    return access_check(stream->hub->router, stream->caller, RIGHT_READ, resource, status);
}

/* Whoever may read the prefix itself, as a key, may read all that start with it. */
static struct resource describe_keys(const char *keyspace, struct slice prefix)
{
    struct resource resource = access_to_keyspace(RESOURCE_KEY, keyspace);
    resource.keys.start = prefix;
    return resource;
}

static struct resource describe_groups(const char *prefix)
{
    return (struct resource){.kind = RESOURCE_SOME_LOGS, .name = slice_from_text(prefix)};
}

static struct resource describe_target(const Flotilla__V1__Selection *asked)
{
    switch (asked->target_case) {
    case SELECTION_TARGET(GROUP):
        return access_to_group(asked->group);
    case SELECTION_TARGET(GROUP_PREFIX):
        return describe_groups(asked->group_prefix);
    default:
        return describe_keys(asked->keyspace, slice_from_field(asked->key_prefix));
    }
}

bool selection_check_rights(const struct selection *selection, struct status *status)
{
    const struct feed_stream *stream = selection->stream;
    bool allowed = selection->group_prefix == NULL ||
                   check_read(stream, describe_groups(selection->group_prefix), status);
    for (const struct source *source = LIST_FIRST(&selection->sources); allowed && source != NULL;
         source = LIST_NEXT(source, selection_link)) {
        struct source_view view;
        allowed = !source->kind->find(stream->hub, source->id, &view) ||
                  check_read(stream,
                             source->kind == &log_source_kind
                                 ? access_to_group(view.name)
                                 : describe_keys(view.name, selection->key_prefix),
                             status);
    }
    return allowed;
}

/* ---- A group prefix ---- */

static bool is_log(const struct directory_group *group)
{
    return group->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG &&
           group->source->staged == NULL;
}

static bool has_prefix(const struct directory_group *group, const char *prefix)
{
    return group != NULL && strncmp(group->name, prefix, strlen(prefix)) == 0;
}

static bool is_readable_log(const struct feed_stream *stream, const struct directory_group *group)
{
    return is_log(group) && access_may(stream->hub->router, stream->caller, RIGHT_READ,
                                       access_to_group(group->name));
}

/* The one after `group` in order of name, or if that is NULL the first. */
static const struct directory_group *find_next_match(const struct feed_stream *stream,
                                                     const char *prefix,
                                                     const struct directory_group *group)
{
    const struct directory *directory = hub_get_directory(stream->hub);
    const struct directory_group *next =
        group == NULL ? directory_find_group(directory, prefix) : NULL;
    if (next == NULL) {
        next = directory_next_group(directory, group == NULL ? prefix : group->name);
    }
    while (has_prefix(next, prefix) && !is_readable_log(stream, next)) {
        next = directory_next_group(directory, next->name);
    }
    return has_prefix(next, prefix) ? next : NULL;
}

static int compare_sources(const void *left, const void *right)
{
    const struct bookmark *a = left;
    const struct bookmark *b = right;
    return (a->source > b->source) - (a->source < b->source);
}

/* The furthest bookmark of each group, in order of source. */
static size_t sort_bookmarks(const struct start *start, struct bookmark *sorted)
{
    for (size_t i = 0; i < start->bookmark_count; i++) {
        sorted[i] = start->bookmarks[i];
    }
    qsort(sorted, start->bookmark_count, sizeof *sorted, compare_sources);
    size_t count = 0;
    for (size_t i = 0; i < start->bookmark_count; i++) {
        if (count == 0 || sorted[i].source != sorted[count - 1].source) {
            sorted[count++] = sorted[i];
        } else if (sorted[i].mark > sorted[count - 1].mark) {
            sorted[count - 1] = sorted[i];
        }
    }
    return count;
}

static void take_present_groups(struct selection *selection, const struct start *asked)
{
    struct feed_hub *hub = selection->stream->hub;
    struct bookmark *sorted = ARENA_ARRAY(&hub->scratch, struct bookmark, asked->bookmark_count);
    size_t count = sort_bookmarks(asked, sorted);
    bool *is_used = ARENA_ARRAY(&hub->scratch, bool, count);
    const struct directory_group *group = NULL;
    while ((group = find_next_match(selection->stream, selection->group_prefix, group)) != NULL) {
        struct start start = count > 0 ? (struct start){.kind = START_CONTENTS} : *asked;
        struct bookmark wanted = {.source = source_make_fingerprint(group->source, group->name)};
        start.bookmarks = bsearch(&wanted, sorted, count, sizeof wanted, compare_sources);
        if (start.bookmarks != NULL) {
            start.bookmark_count = 1;
            is_used[start.bookmarks - sorted] = true;
        }
        source_begin(selection, &log_source_kind, group->id, &start);
    }
    /* The sources take turns at replacing the positions of deleted groups, or the cursor would grow
     * with every group that ever was. */
    struct source *source = NULL;
    for (size_t i = 0; i < count && !LIST_EMPTY(&selection->sources); i++) {
        if (!is_used[i]) {
            source = source != NULL ? LIST_NEXT(source, selection_link) : NULL;
            source = source != NULL ? source : LIST_FIRST(&selection->sources);
            VECTOR_PUSH(&source->former_parts,
                        bookmark_name_part(sorted[i].source, sorted[i].range));
            keep_bytes(selection, sizeof(uint64_t));
        }
    }
}

/* False if the stream has failed. */
static bool take_new_group(struct selection *selection, const struct directory_group *group)
{
    struct status status;
    if (!check_room(selection->stream, 1, &status)) {
        stream_fail(selection->stream, &status);
        return false;
    }
    source_begin(selection, &log_source_kind, group->id, &(struct start){.kind = START_CONTENTS});
    return true;
}

void selection_take_new_groups(struct selection *selection)
{
    const struct feed_hub *hub = selection->stream->hub;
    const struct directory *directory = hub_get_directory(hub);
    const char *prefix = selection->group_prefix;
    while (prefix != NULL && selection->last_group_id < hub->router->last_group_id) {
        const struct directory_group *group =
            directory_get_group(directory, ++selection->last_group_id);
        if (has_prefix(group, prefix) && is_readable_log(selection->stream, group) &&
            group->source->restore_number == 0 && !take_new_group(selection, group)) {
            return;
        }
    }
    uint64_t known_count = selection->restore_count;
    if (prefix == NULL || known_count >= directory_get_restore_count(directory)) {
        return;
    }
    selection->restore_count = directory_get_restore_count(directory);
    const struct directory_group *group = NULL;
    while ((group = find_next_match(selection->stream, prefix, group)) != NULL) {
        if (group->source->restore_number > known_count && !take_new_group(selection, group)) {
            return;
        }
    }
}

static bool fail_for_catalog(struct status *status)
{
    return status_fail(status, REASON_NO_QUORUM,
                       "this node is not in touch with a leader of the catalog, so it cannot tell "
                       "which groups there are; try again, or another node");
}

static void take_catalog_touch(void *context, const struct host_reply *reply)
{
    struct feed_stream *stream = context;
    if (stream->source_count > 0 || stream->paused || reply->status->reason == REASON_CLOSED) {
        return;
    }
    if (reply->in_touch) {
        stream_send(stream,
                    &(Flotilla__V1__SubscribeResponse)FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT);
        return;
    }
    struct status status;
    fail_for_catalog(&status);
    stream_fail(stream, &status);
}

/* With no source to send frames, an empty response shows that no group has gone unnoticed. */
static void show_life(struct host *host, struct timer *timer)
{
    (void)host;
    struct selection *selection = CONTAINER_OF(timer, struct selection, timer);
    struct feed_stream *stream = selection->stream;
    if (stream->source_count == 0 && !query_is_out(&stream->catalog_touch)) {
        struct host_request request =
            hub_make_catalog_read(stream->hub, take_catalog_touch, stream);
        request.kind = HOST_FOLLOW;
        query_submit(stream->hub, &stream->catalog_touch, request, 0);
    }
    hub_set_timer(stream->hub, timer, selection->interval_ms);
}

static bool add_groups(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                       const struct start *start, struct status *status)
{
    for (size_t i = 0; i < start->bookmark_count; i++) {
        if (start->bookmarks[i].lineage.cluster_id != stream->hub->router->cluster_id) {
            return status_fail(status, REASON_LINEAGE_MISMATCH,
                               "the cursor is from another cluster; start again without it");
        }
    }
    const struct directory_group *group = NULL;
    size_t count = 0;
    while ((group = find_next_match(stream, asked->group_prefix, group)) != NULL) {
        count++;
    }
    if (!check_room(stream, count, status)) {
        return false;
    }
    struct selection *selection = open_selection(stream, asked);
    selection->group_prefix = alloc_string(asked->group_prefix);
    selection->last_group_id = stream->hub->router->last_group_id;
    selection->restore_count = directory_get_restore_count(hub_get_directory(stream->hub));
    selection->timer.fire = show_life;
    hub_set_timer(stream->hub, &selection->timer, selection->interval_ms);
    take_present_groups(selection, start);
    accept_if_introduced(selection);
    return true;
}

/* ---- One source ---- */

static bool refuse_unknown(const char *what, const char *name, bool catalog_current,
                           struct status *status)
{
    if (!catalog_current) {
        return status_fail(status, REASON_NO_QUORUM,
                           "this node knows no %s '%s', and cannot reach the catalog's quorum; "
                           "check the name, and try again or another node",
                           what, name);
    }
    return status_fail(status, REASON_NOT_FOUND, "there is no %s '%s'; create it first", what,
                       name);
}

/* The cursor may be from after a recovery, or of a later source of that name. */
static bool check_cursor_known(const struct feed_hub *hub, const struct source_kind *kind,
                               uint64_t id, const struct start *start, struct status *status)
{
    struct source_view view;
    kind->find(hub, id, &view);
    uint64_t fingerprint = source_make_fingerprint(view.record, view.name);
    for (size_t i = 0; i < start->bookmark_count; i++) {
        const struct bookmark *bookmark = &start->bookmarks[i];
        if (bookmark->lineage.cluster_id == hub->router->cluster_id &&
            (bookmark->source != fingerprint || !lineage_equal(bookmark->lineage, view.lineage))) {
            return status_fail(status, REASON_NO_QUORUM,
                               "this node does not know the cursor's history of %s '%s', and "
                               "cannot reach the catalog's quorum; try again, or another node",
                               kind->noun, view.name);
        }
    }
    return true;
}

static bool add_group(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                      const struct start *start, bool catalog_current, struct status *status)
{
    const struct directory_group *group =
        directory_find_group(hub_get_directory(stream->hub), asked->group);
    if (group == NULL) {
        return refuse_unknown("group", asked->group, catalog_current, status);
    }
    if (!is_log(group)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "'%s' is not a log group; to follow a shard, select its keyspace",
                           group->name);
    }
    if (!catalog_current &&
        !check_cursor_known(stream->hub, &log_source_kind, group->id, start, status)) {
        return false;
    }
    source_begin(open_selection(stream, asked), &log_source_kind, group->id, start);
    return true;
}

static bool add_keyspace(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                         const struct start *start, bool catalog_current, struct status *status)
{
    const struct directory *directory = hub_get_directory(stream->hub);
    const struct directory_keyspace *keyspace = directory_find_keyspace(
        directory, asked->keyspace[0] != '\0' ? asked->keyspace : CATALOG_DEFAULT_KEYSPACE_NAME);
    if (keyspace == NULL) {
        return refuse_unknown("keyspace", asked->keyspace, catalog_current, status);
    }
    if (!catalog_current &&
        !check_cursor_known(stream->hub, &keyspace_source_kind, keyspace->id, start, status)) {
        return false;
    }
    if (start->kind == START_MARK && !keyspace->layout.no_split) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "each shard of '%s' counts its own revisions; after_revision needs a "
                           "keyspace that never splits, so use a cursor or a time",
                           keyspace->name);
    }
    source_begin(open_selection(stream, asked), &keyspace_source_kind, keyspace->id, start);
    return true;
}

static bool try_to_add(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                       bool catalog_current, struct status *status)
{
    if (find_selection(stream, asked->id) != NULL) {
        return status_fail(status, REASON_ALREADY_EXISTS,
                           "selection %" PRIu64 " is open on this stream, and stays so; pick "
                           "another id, or drop it first",
                           asked->id);
    }
    struct start start;
    if (!selection_check(asked, &start, &stream->hub->scratch, status)) {
        return false;
    }
    if (!router_is_ready(stream->hub->router)) {
        return status_fail(status, REASON_NO_QUORUM,
                           "this node is still loading its catalog; try again, or another node");
    }
    if (!check_read(stream, describe_target(asked), status)) {
        return false;
    }
    if (asked->target_case == SELECTION_TARGET(GROUP_PREFIX)) {
        return catalog_current ? add_groups(stream, asked, &start, status)
                               : fail_for_catalog(status);
    }
    return check_room(stream, 1, status) &&
           (asked->target_case == SELECTION_TARGET(GROUP)
                ? add_group(stream, asked, &start, catalog_current, status)
                : add_keyspace(stream, asked, &start, catalog_current, status));
}

void selection_add(struct feed_stream *stream, const Flotilla__V1__Selection *asked,
                   bool catalog_current)
{
    struct status status;
    if (!try_to_add(stream, asked, catalog_current, &status)) {
        selection_refuse(stream, asked->id, &status);
    }
}

void selection_refuse(struct feed_stream *stream, uint64_t id, const struct status *status)
{
    Flotilla__V1__Refusal refusal = FLOTILLA__V1__REFUSAL__INIT;
    refusal.selection = id;
    refusal.error = stream_make_error(stream, status);
    Flotilla__V1__SubscribeResponse response = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
    response.refusals = (Flotilla__V1__Refusal *[]){&refusal};
    response.n_refusals = 1;
    stream_send(stream, &response);
}
