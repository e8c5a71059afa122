/* `scan`: prints each page as it comes. */
#include <inttypes.h>

#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/scan_pages.h"
#include "server/json/message_json.h"

struct scan_options {
    const char *keyspace;
    const char *prefix;
    const char *from;
    const char *until;
    const char *start_after;
    const char *delimiter;
    uint64_t limit;
    uint64_t revision;
    bool reverse;
    bool keys_only;
    bool count;
    struct freshness_options freshness;
};

static void print_item(struct cli *cli, const Flotilla__V1__KeyValue *item, bool keys_only)
{
    if (output_is_json(cli)) {
        json_t *json = message_json_build(&item->base);
        if (keys_only) {
            json_object_del(json, "value");
        }
        output_list_item(cli, json);
        return;
    }
    output_escaped(slice_from_field(item->key));
    if (!keys_only) {
        putchar('\t');
        output_escaped(slice_from_field(item->value));
    }
    putchar('\n');
}

static void print_common_prefix(struct cli *cli, struct slice prefix)
{
    if (output_is_json(cli)) {
        output_list_item(cli, json_pack("{so}", "common_prefix", message_json_build_bytes(prefix)));
        return;
    }
    output_escaped(prefix);
    putchar('\n');
}

/* Merges the page's two lists into the order of the scan. */
static bool print_page(struct cli *cli, const Flotilla__V1__ScanResponse *page, void *context)
{
    const struct scan_options *options = context;
    size_t next_item = 0;
    for (size_t i = 0; i < page->n_common_prefixes; i++) {
        struct slice prefix = slice_from_field(page->common_prefixes[i]);
        for (; next_item < page->n_items; next_item++) {
            bool is_above =
                slice_compare(slice_from_field(page->items[next_item]->key), prefix) > 0;
            if (is_above != options->reverse) {
                break;
            }
            print_item(cli, page->items[next_item], options->keys_only);
        }
        print_common_prefix(cli, prefix);
    }
    for (; next_item < page->n_items; next_item++) {
        print_item(cli, page->items[next_item], options->keys_only);
    }
    return output_flush(cli);
}

static bool run_scan(struct cli *cli, const void *untyped)
{
    const struct scan_options *options = untyped;
    if (options->count && options->limit != 0) {
        return CLI_FAIL_USAGE(cli, "--count counts all keys, so it takes no --limit");
    }
    Flotilla__V1__KeyRange range = FLOTILLA__V1__KEY_RANGE__INIT;
    range.start = field_from_text(options->from);
    range.end = field_from_text(options->until);
    Flotilla__V1__ScanRequest request = FLOTILLA__V1__SCAN_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.prefix = field_from_text(options->prefix);
    request.range = &range;
    request.start_after = field_from_text(options->start_after);
    request.delimiter = field_from_text(options->delimiter);
    request.revision = options->revision;
    request.reverse = options->reverse;
    request.keys_only = options->keys_only;
    request.count_only = options->count;
    uint64_t count = 0;
    if (!cli_parse_freshness(cli, &options->freshness, &request.consistency, &request.tokens,
                             &request.n_tokens) ||
        !scan_pages_follow(cli, &request, options->limit, print_page, (void *)options, &count)) {
        return false;
    }
    if (!options->count) {
        output_end_list(cli);
    } else if (output_is_json(cli)) {
        output_json(json_pack("{so}", "count", message_json_build_unsigned(count)));
    } else {
        printf("%" PRIu64 "\n", count);
    }
    return true;
}

static const struct flag scan_flags[] = {
    KEYSPACE_FLAG(struct scan_options),
    {"prefix", FLAG_TEXT, offsetof(struct scan_options, prefix), "PREFIX",
     .help = "Only keys that start with this"},
    {"from", FLAG_TEXT, offsetof(struct scan_options, from), "KEY",
     .help = "Only this key and those above it"},
    {"until", FLAG_TEXT, offsetof(struct scan_options, until), "KEY",
     .help = "Only keys below this one"},
    {"start-after", FLAG_TEXT, offsetof(struct scan_options, start_after), "KEY",
     .help = "Go on from where an earlier scan stopped"},
    {"limit", FLAG_NUMBER, offsetof(struct scan_options, limit), "N", "Stop after N lines",
     .min = 1},
    {"reverse", FLAG_SWITCH, offsetof(struct scan_options, reverse),
     .help = "From the last key to the first"},
    {"keys-only", FLAG_SWITCH, offsetof(struct scan_options, keys_only),
     .help = "Leave the values out"},
    {"count", FLAG_SWITCH, offsetof(struct scan_options, count),
     .help = "Print only the number of keys"},
    {"delimiter", FLAG_TEXT, offsetof(struct scan_options, delimiter), "TEXT",
     .help = "List keys with this after the prefix once, like a directory"},
    {"revision", FLAG_NUMBER, offsetof(struct scan_options, revision), "N",
     "Read keys of one shard as they were at this revision", .min = 1},
    FRESHNESS_FLAGS(struct scan_options),
    {0},
};

const struct command scan_command = {
    .name = "scan",
    .arguments = "",
    .summary = "List keys in order",
    .details = "Each line is a key, a tab and the value, with control characters escaped.",
    .examples = "flotilla scan --prefix users/\n"
                "flotilla scan --delimiter / --keys-only\n"
                "flotilla scan --keyspace users --count",
    .flags = scan_flags,
    .options_size = sizeof(struct scan_options),
    .run = run_scan,
};
