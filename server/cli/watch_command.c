/* `watch`: turns its arguments into selections, and saves their cursors only once what they cover
 * has been printed. */
#include <inttypes.h>
#include <signal.h>

#include "server/cli/commands.h"
#include "server/cli/cursor_file.h"
#include "server/cli/feed_client.h"
#include "server/cli/output.h"
#include "server/cli/watch_output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"

#define TARGET(name) FLOTILLA__V1__SELECTION__TARGET_##name
#define START(name) FLOTILLA__V1__SELECTION__START_##name

enum { SAVE_INTERVAL_MS = 250 };

struct watch_options {
    const char *keyspace;
    const char *prefix;
    const char *groups;
    const char *group_prefix;
    uint64_t since_ms;
    bool contents;
    const char *cursor_file;
    bool previous;
    bool as_rows;
    bool once;
    bool count;
    uint64_t limit;
};

struct watched {
    Flotilla__V1__Selection selection; /* Its id is its place in the list. */
    bool is_one_key;
    uint64_t name;
    struct feed_cursor first_cursor;
    bool is_established; /* It is in the cursor file, or has been caught up. */
};

struct watch {
    struct cli *cli;
    const struct watch_options *options;
    VECTOR(struct watched) watched;
    struct feed_client feed;
    struct cursor_file file;
    uint64_t line_count;
    uint64_t stalled_ms; /* In all. */
};

static volatile sig_atomic_t stopping_signal;

/* ---- Selections ---- */

static void add_selection(struct watch *watch, Flotilla__V1__Selection__TargetCase target,
                          const char *name, const char *key_prefix, bool is_one_key)
{
    const struct watch_options *options = watch->options;
    struct watched added = {.selection = FLOTILLA__V1__SELECTION__INIT, .is_one_key = is_one_key};
    Flotilla__V1__Selection *selection = &added.selection;
    selection->id = watch->watched.count;
    selection->target_case = target;
    selection->group = (char *)name; /* All targets are strings in one union. */
    selection->key_prefix = field_from_text(key_prefix);
    selection->previous_values = options->previous && target == TARGET(KEYSPACE);
    selection->history_as_rows = options->as_rows;
    if (options->contents) {
        selection->start_case = START(CONTENTS);
        selection->contents = true;
    } else if (options->since_ms != 0) {
        uint64_t now_ms = system_wall_ms();
        selection->start_case = START(SINCE_TIME_MS);
        selection->since_time_ms = now_ms - MIN(options->since_ms, now_ms - 1);
    }
    added.name = cursor_file_name_selection(selection) + is_one_key;
    VECTOR_FOREACH (other, &watch->watched) {
        if (other->name == added.name) {
            return;
        }
    }
    VECTOR_PUSH(&watch->watched, added);
}

static bool is_covered(const char *name, const char *prefix)
{
    return prefix != NULL && slice_starts_with(slice_from_text(name), slice_from_text(prefix));
}

static void choose_selections(struct watch *watch)
{
    struct cli *cli = watch->cli;
    const struct watch_options *options = watch->options;
    char **names = NULL;
    size_t count = cli_split_list(cli, options->groups, &names);
    for (size_t i = 0; i < count; i++) {
        if (!is_covered(names[i], options->group_prefix)) {
            add_selection(watch, TARGET(GROUP), names[i], NULL, false);
        }
    }
    if (options->group_prefix != NULL) {
        add_selection(watch, TARGET(GROUP_PREFIX), options->group_prefix, NULL, false);
    }
    bool names_keys =
        cli->word_count > 0 || options->prefix != NULL || cli_was_given(cli, "keyspace");
    if (watch->watched.count > 0 && !names_keys) {
        return;
    }
    count = cli_split_list(cli, options->keyspace, &names);
    for (size_t i = 0; i < count; i++) {
        if (options->prefix != NULL || cli->word_count == 0) {
            add_selection(watch, TARGET(KEYSPACE), names[i], options->prefix, false);
        }
        for (size_t j = 0; j < cli->word_count; j++) {
            if (!is_covered(cli->words[j], options->prefix)) {
                add_selection(watch, TARGET(KEYSPACE), names[i], cli->words[j], true);
            }
        }
    }
}

/* ---- The cursor file ---- */

static bool restore_cursor(struct watch *watch, const struct saved_cursor *saved)
{
    const char *path = watch->options->cursor_file;
    VECTOR_FOREACH (watched, &watch->watched) {
        if (watched->name != saved->name || watched->is_established) {
            continue;
        }
        Flotilla__V1__Selection *selection = &watched->selection;
        if (selection->target_case == TARGET(GROUP_PREFIX)) {
            /* Any group that the cursor lacks was made after the first run began. */
            selection->start_case = START(CONTENTS);
            selection->contents = true;
        }
        watched->is_established = true;
        struct status status = {0};
        return feed_cursor_decode(saved->bytes, &watched->first_cursor, &status) ||
               failure_set(&watch->cli->failure, reason_get_name(status.reason), "%s: %s", path,
                           status.message);
    }
    return CLI_FAIL_USAGE(watch->cli,
                          "%s is of a watch with other keys or groups; name all of those again, "
                          "or use another file",
                          path);
}

static bool restore_cursors(struct watch *watch)
{
    saved_cursors cursors = {0};
    bool ok = watch->file.path == NULL || cursor_file_read(watch->cli, &watch->file, &cursors);
    VECTOR_FOREACH (saved, &cursors) {
        ok = ok && restore_cursor(watch, saved);
    }
    VECTOR_FREE(&cursors);
    return ok;
}

static bool save_cursors(struct watch *watch)
{
    if (watch->file.path == NULL) {
        return true;
    }
    saved_cursors cursors = {0};
    struct arena arena = {0};
    struct buffer bytes = {0};
    VECTOR_FOREACH (watched, &watch->watched) {
        const struct feed_cursor *cursor =
            feed_subscriber_get_cursor(watch->feed.subscriber, watched->selection.id);
        if (watched->is_established || feed_cursor_count_parts(cursor) > 0) {
            buffer_clear(&bytes);
            feed_cursor_encode(cursor, &bytes);
            VECTOR_PUSH(&cursors, (struct saved_cursor){watched->name,
                                                        arena_copy(&arena, buffer_slice(&bytes))});
        }
    }
    bool ok = cursor_file_write(watch->cli, &watch->file, &cursors);
    buffer_free(&bytes);
    arena_free(&arena);
    VECTOR_FREE(&cursors);
    return ok;
}

/* ---- Events ---- */

static bool is_at_limit(const struct watch *watch)
{
    return watch->options->limit != 0 && watch->line_count == watch->options->limit;
}

/* Returns whether to print it. */
static bool count_line(struct watch *watch)
{
    bool has_room = !is_at_limit(watch);
    watch->line_count += has_room;
    return has_room && !watch->options->count;
}

static void take_batch(void *context, struct feed_source *source, const struct feed_batch *batch)
{
    struct watch *watch = context;
    const struct watched *watched = source->context;
    size_t key_size = watched->selection.key_prefix.len;
    for (size_t i = 0; i < batch->change_count; i++) {
        const Flotilla__V1__Change *change = batch->changes[i];
        if ((!watched->is_one_key || change->key.len == key_size) && count_line(watch)) {
            watch_print_change(watch->cli, source, change, batch->kind == FEED_BATCH_CONTENTS);
        }
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        if (count_line(watch)) {
            watch_print_record(watch->cli, source, batch->records[i]);
        }
    }
    if (batch->kind == FEED_BATCH_CHECKPOINT && !batch->continued && count_line(watch)) {
        watch_print_checkpoint(watch->cli, source, batch->next_offset);
    }
}

static void take_refusal(void *context, uint64_t selection_id, const Flotilla__V1__Error *error)
{
    struct watch *watch = context;
    feed_subscriber_halt(watch->feed.subscriber);
    if (is_at_limit(watch)) {
        return;
    }
    failure_set(&watch->cli->failure, error->reason, "%s", error->message);
    enum reason reason = reason_find(error->reason);
    if (watch->file.path != NULL && watch->watched.items[selection_id].is_established &&
        (reason == REASON_COMPACTED || reason == REASON_LINEAGE_MISMATCH)) {
        failure_append(&watch->cli->failure, "; to start anew, delete %s and pass --contents",
                       watch->options->cursor_file);
    }
}

static void take_end(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    struct watch *watch = context;
    const Flotilla__V1__Selection *selection = &((struct watched *)source->context)->selection;
    if (error != NULL && (selection->target_case != TARGET(GROUP_PREFIX) ||
                          reason_find(error->reason) != REASON_NOT_FOUND)) {
        take_refusal(watch, selection->id, error);
    } else if (count_line(watch)) {
        watch_print_event(watch->cli, source, error != NULL ? "deleted" : "complete");
    }
}

/* A run that is meant to end must not wait for a quorum for ever. */
static void take_stall(void *context, struct feed_source *source, const Flotilla__V1__Error *error)
{
    struct watch *watch = context;
    if (watch->options->once && watch->stalled_ms >= watch->cli->client.timeout_ms) {
        take_refusal(watch, source->handshake->selection, error);
    }
}

/* ---- Running ---- */

static void note_signal(int number)
{
    stopping_signal = number;
}

/* Notes whether every source is caught up, and returns that. */
static bool settle(struct watch *watch)
{
    if (feed_subscriber_count(watch->feed.subscriber).behind > 0) {
        return false;
    }
    VECTOR_FOREACH (watched, &watch->watched) {
        watched->is_established = true;
    }
    return true;
}

static bool follow(struct watch *watch)
{
    struct cli *cli = watch->cli;
    uint64_t saved_ms = 0;
    bool is_over = false;
    while (!is_over) {
        uint64_t polled_ms = system_now_ms();
        bool was_stalled = feed_subscriber_count(watch->feed.subscriber).stalled > 0;
        bool is_served = feed_client_poll(&watch->feed, SAVE_INTERVAL_MS, &cli->failure);
        watch->stalled_ms += was_stalled ? system_now_ms() - polled_ms : 0;
        is_over = (settle(watch) && watch->options->once) || !is_served ||
                  cli->failure.exit_code != CLI_OK || is_at_limit(watch) || stopping_signal != 0 ||
                  feed_subscriber_count(watch->feed.subscriber).selections == 0;
        if (!output_flush(cli)) {
            return false;
        }
        if (is_over || system_now_ms() - saved_ms >= SAVE_INTERVAL_MS) {
            if (!save_cursors(watch)) {
                return false;
            }
            saved_ms = system_now_ms();
        }
    }
    return cli->failure.exit_code == CLI_OK;
}

static bool subscribe(struct watch *watch)
{
    struct feed_subscriber_options events = {.context = watch,
                                             .takes_checkpoint_parts = true,
                                             .on_batch = take_batch,
                                             .on_stall = take_stall,
                                             .on_end = take_end,
                                             .on_refusal = take_refusal};
    struct feed_subscriber *subscriber = feed_subscriber_create(&events);
    watch->feed = (struct feed_client){.client = &watch->cli->client, .subscriber = subscriber};
    VECTOR_FOREACH (watched, &watch->watched) {
        feed_subscriber_add(subscriber, &watched->selection, &watched->first_cursor, watched);
    }
    if (watch->file.path != NULL) {
        /* The first signal lets the cursor be saved. A second one does not wait. */
        struct sigaction action = {.sa_handler = note_signal,
                                   .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
    }
    /* A file that cannot be written shows before anything is printed. */
    bool ok = save_cursors(watch) && follow(watch);
    feed_client_close(&watch->feed);
    feed_subscriber_destroy(subscriber);
    if (ok && stopping_signal != 0) {
        (void)raise(stopping_signal);
    }
    return ok;
}

static bool run_watch(struct cli *cli, const void *untyped)
{
    const struct watch_options *options = untyped;
    if (options->contents && options->since_ms != 0) {
        return CLI_FAIL_USAGE(cli, "--contents and --since are two places to start; give only one");
    }
    if (options->cursor_file != NULL && options->limit != 0) {
        return CLI_FAIL_USAGE(cli, "--limit may stop inside a transaction, where no cursor points; "
                                   "with --cursor-file, use --once");
    }
    if (options->count && !options->once && options->limit == 0) {
        return CLI_FAIL_USAGE(cli, "--count prints at the end, so it needs --once or --limit");
    }
    if (options->cursor_file != NULL && options->cursor_file[0] == '\0') {
        return CLI_FAIL_USAGE(cli, "--cursor-file names no file");
    }
    for (size_t i = 0; i < cli->word_count; i++) {
        if (cli->words[i][0] == '\0') {
            return CLI_FAIL_USAGE(cli, "a key is empty; to watch every key, name none");
        }
    }
    struct watch watch = {.cli = cli, .options = options, .file.path = options->cursor_file};
    choose_selections(&watch);
    bool ok = restore_cursors(&watch) && subscribe(&watch);
    if (ok && options->count && output_is_json(cli)) {
        output_json(json_pack("{so}", "count", message_json_build_unsigned(watch.line_count)));
    } else if (ok && options->count) {
        printf("%" PRIu64 "\n", watch.line_count);
    }
    VECTOR_FOREACH (watched, &watch.watched) {
        feed_cursor_free(&watched->first_cursor);
    }
    VECTOR_FREE(&watch.watched);
    cursor_file_close(&watch.file);
    return ok;
}

#define OPTION(field) offsetof(struct watch_options, field)

static const struct flag watch_flags[] = {
    {"keyspace", FLAG_TEXT, OPTION(keyspace), "NAME,...", "Which keyspaces", "default",
     .letter = 'k'},
    {"prefix", FLAG_TEXT, OPTION(prefix), "PREFIX", .help = "The keys that start with this"},
    {"group", FLAG_TEXT, OPTION(groups), "NAME,...", .help = "These log groups"},
    {"group-prefix", FLAG_TEXT, OPTION(group_prefix), "PREFIX",
     .help = "The log groups whose names start with this, future ones too"},
    {"since", FLAG_DURATION, OPTION(since_ms), "DURATION", "Start this long ago, not now",
     .min = 1},
    {"contents", FLAG_SWITCH, OPTION(contents),
     .help = "Start with the keys that exist, or with all that a log holds"},
    {"cursor-file", FLAG_TEXT, OPTION(cursor_file), "FILE",
     .help = "Go on from where this file says, and keep it up to date"},
    {"previous", FLAG_SWITCH, OPTION(previous), .help = "Add the value that a change replaced"},
    {"once", FLAG_SWITCH, OPTION(once), .help = "Stop on having caught up"},
    {"count", FLAG_SWITCH, OPTION(count), .help = "Print only the number of lines, at the end"},
    {"as-rows", FLAG_SWITCH, OPTION(as_rows),
     .help = "Ask for history as rows, which is slower than as segments"},
    {"limit", FLAG_NUMBER, OPTION(limit), "N", "Stop after N lines", .min = 1},
    {0},
};

const struct command watch_command = {
    .name = "watch",
    .arguments = "[KEY...]",
    .summary = "Print changes to keys and logs as they happen",
    .details = "Without keys, a prefix or groups, it watches the whole keyspace. A line has the\n"
               "keyspace or group, and then one of these, parted by tabs:\n"
               "\n"
               "  put KEY VALUE [PREVIOUS]    record OFFSET DATA        complete\n"
               "  del KEY [PREVIOUS]          checkpoint NEXT_OFFSET    deleted\n"
               "  has KEY VALUE\n"
               "\n"
               "If its node goes, it resumes at another endpoint, with no gap and no repeat. It\n"
               "fails once none has answered for --timeout.",
    .examples = "flotilla watch --prefix users/\n"
                "flotilla watch config --contents\n"
                "flotilla watch --group-prefix orders- --since 1h -o json\n"
                "flotilla watch -k users --cursor-file users.cursor --once",
    .flags = watch_flags,
    .options_size = sizeof(struct watch_options),
    .run = run_watch,
};
