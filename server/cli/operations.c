/* Gathers statements and prints their results. */
#include "server/cli/operations.h"

#include <inttypes.h>

#include "base/macros.h"
#include "server/cli/input.h"
#include "server/cli/output.h"

enum { MAX_SCRIPT_BYTES = 64 * MIB };

const struct flag script_flags[] = {
    KEYSPACE_FLAG(struct script_options),
    {"file", FLAG_TEXT, offsetof(struct script_options, file), "PATH",
     "Read the statements from this file", .letter = 'f'},
    {0},
};

bool operations_read_script(struct cli *cli, const struct script_options *options,
                            struct slice *text)
{
    if (cli->word_count == 0) {
        const char *path = options->file != NULL ? options->file : "-";
        return input_read_file(cli, path, MAX_SCRIPT_BYTES, text);
    }
    if (options->file != NULL) {
        return CLI_FAIL_USAGE(cli, "give the statements as arguments or with --file, not both");
    }
    struct buffer lines = {0};
    for (size_t i = 0; i < cli->word_count; i++) {
        buffer_append_format(&lines, "%s\n", cli->words[i]);
    }
    *text = arena_copy(&cli->arena, buffer_slice(&lines));
    buffer_free(&lines);
    return true;
}

bool operations_refuse_script(struct cli *cli, const struct status *status)
{
    CLI_FAIL_USAGE(cli, "%s", status->message);
    bool may_lack_quotes = cli->word_count > 1 && strchr(cli->words[0], ' ') == NULL;
    return may_lack_quotes && failure_append(&cli->failure, " (each argument is a whole line)");
}

static void start_line(const char *what, struct slice key)
{
    printf("%s\t", what);
    output_escaped(key);
}

static void print_found(const Flotilla__V1__KeyValue *item)
{
    start_line("found", slice_from_field(item->key));
    putchar('\t');
    output_escaped(slice_from_field(item->value));
    putchar('\n');
}

void operations_print_result(const Flotilla__V1__Operation *operation,
                             const Flotilla__V1__OperationResult *result)
{
    struct slice key = statement_get_key(operation);
    switch (result->kind_case) {
    case FLOTILLA__V1__OPERATION_RESULT__KIND_PUT:
        start_line("stored", key);
        printf("\trevision %" PRIu64 "\n", result->put->revision);
        break;
    case FLOTILLA__V1__OPERATION_RESULT__KIND_GET:
        if (result->get->item != NULL) {
            print_found(result->get->item);
        } else {
            start_line("missing", key);
            putchar('\n');
        }
        break;
    case FLOTILLA__V1__OPERATION_RESULT__KIND_DELETE:
        start_line("deleted", key);
        printf("\t%" PRIu64 " key%s\n", result->delete_->deleted,
               output_plural(result->delete_->deleted));
        break;
    case FLOTILLA__V1__OPERATION_RESULT__KIND_SCAN:
        for (size_t i = 0; i < result->scan->n_items; i++) {
            print_found(result->scan->items[i]);
        }
        if (result->scan->next_page_token.len > 0) {
            start_line("more", key);
            puts("\tthe rest did not fit; use `flotilla scan`");
        }
        break;
    case FLOTILLA__V1__OPERATION_RESULT__KIND_ERROR:
        start_line("failed", key);
        putchar('\t');
        output_escaped(slice_from_text(result->error->reason));
        putchar('\n');
        break;
    default:
        break;
    }
}
