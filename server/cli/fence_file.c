/* Nothing is guessed: a line that is not as it was written is refused with its number. */
#include "server/cli/fence_file.h"

#include <inttypes.h>

#include "base/ed25519.h"
#include "groups/machines/catalog/catalog.h"
#include "server/cli/input.h"
#include "server/cli/preconditions.h"
#include "server/cli/script.h"
#include "server/text/text.h"

enum { MAX_FILE_BYTES = 512 * MIB };
enum word { TAG, NODE, NODE_ID, GROUP_ID, OLD_LINEAGE, NEW_LINEAGE, PUBLIC_KEY, SIGNATURE };

static const struct {
    const char *tag;
    size_t word_count;
    const char *advice;
} kinds[] = {
    [FENCE_REQUEST] = {"fence-1", NEW_LINEAGE + 1,
                       "name the file that `flotilla recover --request` wrote"},
    [FENCE_RECEIPTS] = {"receipt-1", SIGNATURE + 1, "name what `flotilla fence sign` printed"},
};

char *fence_label_node(const char *name, uint64_t id, struct arena *arena)
{
    char label[sizeof "id:18446744073709551615"];
    (void)snprintf(label, sizeof label, "id:%" PRIu64, id);
    return arena_string(arena, name[0] != '\0' ? name : label);
}

bool fence_is_label_listed(char *const *labels, size_t count, const char *label)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(labels[i], label) == 0) {
            return true;
        }
    }
    return false;
}

static const char *get_word(const struct script_line *line, enum word place)
{
    return (const char *)line->words[place].data;
}

static bool parse_claim(struct cli *cli, const struct script_line *words, struct fence_claim *claim)
{
    claim->node_name = get_word(words, NODE);
    struct status status;
    if (slice_starts_with(words->words[NODE], slice_from_text("id:"))) {
        claim->node_name = "";
    } else if (!catalog_check_name("node", claim->node_name, &status)) {
        return CLI_FAIL_USAGE(cli, "%s", status.message);
    }
    return cli_parse_number(cli, "the node's id", get_word(words, NODE_ID), &claim->node_id) &&
           cli_parse_number(cli, "the group's id", get_word(words, GROUP_ID), &claim->group_id) &&
           ((preconditions_read_lineage(get_word(words, OLD_LINEAGE), &claim->from) &&
             preconditions_read_lineage(get_word(words, NEW_LINEAGE), &claim->to)) ||
            CLI_FAIL_USAGE(cli, "a lineage is not ID/EPOCH with 16 hex digits each"));
}

static bool parse_line(struct cli *cli, const struct script_line *words, enum fence_file_kind kind,
                       struct fence_line *line)
{
    if (strcmp(get_word(words, TAG), kinds[kind].tag) != 0) {
        return CLI_FAIL_USAGE(cli, "it does not start with %s; %s", kinds[kind].tag,
                              kinds[kind].advice);
    }
    if (words->word_count != kinds[kind].word_count) {
        return CLI_FAIL_USAGE(cli, "it has %zu words, not %zu; was it wrapped or cut?",
                              words->word_count, kinds[kind].word_count);
    }
    ProtobufCBinaryData key = {0};
    ProtobufCBinaryData signature = {0};
    bool ok =
        parse_claim(cli, words, &line->claim) &&
        (kind == FENCE_REQUEST ||
         (cli_parse_hex(cli, "the key", get_word(words, PUBLIC_KEY), ED25519_KEY_BYTES, &key) &&
          cli_parse_hex(cli, "the signature", get_word(words, SIGNATURE), ED25519_SIGNATURE_BYTES,
                        &signature)));
    line->public_key = slice_from_field(key);
    line->signature = slice_from_field(signature);
    return ok;
}

bool fence_file_read(struct cli *cli, const char *path, enum fence_file_kind kind,
                     fence_line_list *lines)
{
    struct slice text;
    if (!input_read_file(cli, path, MAX_FILE_BYTES, &text)) {
        return false;
    }
    size_t earlier_count = lines->count;
    struct script script;
    struct script_line words;
    struct status status = {0};
    bool is_open = script_open(&script, text, &cli->arena, &status);
    while (is_open && script_take_line(&script, &words, &status)) {
        struct fence_line line = {0};
        if (!parse_line(cli, &words, kind, &line)) {
            const char *problem = arena_string(&cli->arena, cli->failure.message);
            return failure_set(&cli->failure, "INVALID_ARGUMENT", "%s: line %zu: %s", path,
                               words.number, problem);
        }
        VECTOR_PUSH(lines, line);
    }
    if (!status_is_ok(&status)) {
        return failure_set(&cli->failure, "INVALID_ARGUMENT", "%s: %s", path, status.message);
    }
    return lines->count > earlier_count || failure_set(&cli->failure, "INVALID_ARGUMENT",
                                                       "%s is empty; %s", path, kinds[kind].advice);
}

void fence_file_print_line(const struct fence_line *line, FILE *out)
{
    const struct fence_claim *claim = &line->claim;
    bool is_receipt = line->signature.size > 0;
    struct arena arena = {0};
    (void)fprintf(out, "%s %s %" PRIu64 " %" PRIu64 " " LINEAGE_FORMAT " " LINEAGE_FORMAT,
                  kinds[is_receipt ? FENCE_RECEIPTS : FENCE_REQUEST].tag,
                  fence_label_node(claim->node_name, claim->node_id, &arena), claim->node_id,
                  claim->group_id, claim->from.cluster_id, claim->from.epoch, claim->to.cluster_id,
                  claim->to.epoch);
    if (is_receipt) {
        (void)fprintf(out, " %s %s", text_encode_hex(line->public_key, &arena),
                      text_encode_hex(line->signature, &arena));
    }
    arena_free(&arena);
}
