/* Turns a command's words into the fields of requests. */
#include "server/cli/command.h"

#include <openssl/crypto.h>

#include "base/quantity.h"
#include "server/text/text.h"

void *cli_call(struct cli *cli, const struct method *method, const ProtobufCMessage *request)
{
    return client_call(&cli->client, method, request, &cli->arena, &cli->failure);
}

bool cli_was_given(const struct cli *cli, const char *flag_name)
{
    return flags_was_given(&cli->flags, flag_name);
}

bool cli_parse_number(struct cli *cli, const char *what, const char *word, uint64_t *number)
{
    return quantity_parse_unsigned(word, number) ||
           CLI_FAIL_USAGE(cli, "%s must be a whole number, not '%s'", what, word);
}

bool cli_parse_token(struct cli *cli, const char *word, ProtobufCBinaryData *token)
{
    struct slice bytes;
    if (!text_decode_token(word, &cli->arena, &bytes)) {
        return CLI_FAIL_USAGE(cli, "'%s' is not a token; pass one exactly as it was printed", word);
    }
    *token = slice_to_field(bytes);
    return true;
}

bool cli_parse_hex(struct cli *cli, const char *what, const char *word, size_t size,
                   ProtobufCBinaryData *bytes)
{
    if (word == NULL) {
        return true;
    }
    bytes->data = arena_bytes(&cli->arena, size);
    return (OPENSSL_hexstr2buf_ex(bytes->data, size, &bytes->len, word, '\0') == 1 &&
            bytes->len == size) ||
           CLI_FAIL_USAGE(cli, "%s takes %zu hex digits, not '%s'", what, 2 * size, word);
}

size_t cli_split_list(struct cli *cli, const char *list, char ***items)
{
    if (list == NULL) {
        return 0;
    }
    *items = ARENA_ARRAY(&cli->arena, char *, strlen(list) + 1);
    size_t count = 0;
    for (char *rest = arena_string(&cli->arena, list); rest != NULL;) {
        (*items)[count++] = strsep(&rest, ",");
    }
    return count;
}

bool cli_parse_freshness(struct cli *cli, const struct freshness_options *options,
                         Flotilla__V1__Consistency *consistency, ProtobufCBinaryData **tokens,
                         size_t *token_count)
{
    *consistency = options->stale ? FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE
                                  : cli_get_consistency(options->consistency);
    if (options->stale && cli_was_given(cli, "consistency")) {
        return CLI_FAIL_USAGE(cli, "--stale is short for --consistency stale; give only one");
    }
    char **words = NULL;
    *token_count = cli_split_list(cli, options->after, &words);
    *tokens = ARENA_ARRAY(&cli->arena, ProtobufCBinaryData, *token_count);
    for (size_t i = 0; i < *token_count; i++) {
        if (!cli_parse_token(cli, words[i], &(*tokens)[i])) {
            return false;
        }
    }
    return true;
}
