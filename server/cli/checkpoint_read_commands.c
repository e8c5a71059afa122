/* `checkpoint show` and `checkpoint read`. */
#include <inttypes.h>

#include "base/sha256.h"
#include "flotilla/v1/log.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/table.h"
#include "server/text/text.h"

/* NULL, or a page that has its `checkpoint`. */
static const Flotilla__V1__ReadCheckpointResponse *read_page(struct cli *cli, struct slice token,
                                                             struct arena *arena)
{
    static const struct method method = {"/flotilla.v1.Log/ReadCheckpoint",
                                         &flotilla__v1__read_checkpoint_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__ReadCheckpointRequest request = FLOTILLA__V1__READ_CHECKPOINT_REQUEST__INIT;
    request.group = (char *)cli->words[0];
    request.page_token = slice_to_field(token);
    const Flotilla__V1__ReadCheckpointResponse *page =
        client_call(&cli->client, &method, &request.base, arena, &cli->failure);
    return page != NULL && cli_require(cli, page->checkpoint) ? page : NULL;
}

static bool run_show(struct cli *cli, const void *options)
{
    (void)options;
    const Flotilla__V1__ReadCheckpointResponse *page = read_page(cli, SLICE_EMPTY, &cli->arena);
    if (page == NULL || output_as_json(cli, &page->checkpoint->base)) {
        return page != NULL;
    }
    struct table table = {0};
    table_add_number(table_start_field(&table, "next offset"), page->checkpoint->next_offset);
    table_add_size(table_start_field(&table, "size"), page->checkpoint->size_bytes);
    table_add_text(table_start_field(&table, "sha256"),
                   text_encode_hex(slice_from_field(page->checkpoint->sha256), &cli->arena));
    table_finish(&table, stdout);
    return true;
}

const struct command checkpoint_show_command = {
    .name = "checkpoint show",
    .arguments = "GROUP",
    .summary = "Describe a log's checkpoint",
    .details = "It stands for the records below its next offset.",
    .examples = "flotilla checkpoint show events",
    .run = run_show,
};

static bool check_whole(struct cli *cli, const Flotilla__V1__Checkpoint *checkpoint,
                        struct sha256 *printed)
{
    if (!slice_equal(sha256_finish(printed, &cli->arena), slice_from_field(checkpoint->sha256))) {
        return failure_set(&cli->failure, "IO_ERROR",
                           "what came does not have the checkpoint's sha256; discard it");
    }
    output_note("this stands for the records below offset %" PRIu64, checkpoint->next_offset);
    return true;
}

static bool run_read(struct cli *cli, const void *options)
{
    (void)options;
    if (output_is_json(cli)) {
        return CLI_FAIL_USAGE(cli, "this prints the checkpoint's own bytes; for JSON see "
                                   "`flotilla checkpoint show`");
    }
    struct sha256 *printed = sha256_create();
    struct arena page_arena = {0};
    struct buffer token = {0};
    bool ok = true;
    do {
        const Flotilla__V1__ReadCheckpointResponse *page =
            read_page(cli, buffer_slice(&token), &page_arena);
        if (page == NULL) {
            ok = token.size > 0 && failure_append(&cli->failure, "; discard what was printed");
            break;
        }
        output_raw(slice_from_field(page->data));
        sha256_add(printed, slice_from_field(page->data));
        buffer_assign(&token, slice_from_field(page->next_page_token));
        ok = output_flush(cli) && (token.size > 0 || check_whole(cli, page->checkpoint, printed));
        arena_reset(&page_arena);
    } while (ok && token.size > 0);
    buffer_free(&token);
    arena_free(&page_arena);
    sha256_destroy(printed);
    return ok;
}

const struct command checkpoint_read_command = {
    .name = "checkpoint read",
    .arguments = "GROUP",
    .summary = "Print a log's checkpoint, byte for byte",
    .details = "The output is whole, and has its SHA-256, only if the exit code is 0. Standard\n"
               "error names the offset to read on from.",
    .examples = "flotilla checkpoint read events > state.bin",
    .run = run_read,
};
