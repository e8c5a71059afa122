/* `secret`. */
#include "server/cli/commands.h"
#include "server/cli/new_file.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum { RANDOM_BYTES = 32 };

static bool write_secret(struct cli *cli, const char *path, const char *secret)
{
    char line[2 * RANDOM_BYTES];
    (void)snprintf(line, sizeof line, "%s\n", secret);
    return new_file_write(cli, path, 0600, slice_from_text(line));
}

static bool run_secret(struct cli *cli, const void *options)
{
    (void)options;
    uint8_t random[RANDOM_BYTES];
    system_fill_random(random, sizeof random);
    const char *secret = text_encode_base64(slice_make(random, sizeof random), &cli->arena);
    bool is_for_file = cli->word_count > 0 && strcmp(cli->words[0], "-") != 0;
    if (is_for_file && !write_secret(cli, cli->words[0], secret)) {
        return false;
    }
    const char *shown = is_for_file ? cli->words[0] : secret;
    if (output_is_json(cli)) {
        output_json(json_pack("{so}", is_for_file ? "file" : "secret",
                              message_json_build_bytes(slice_from_text(shown))));
    } else {
        printf("%s%s\n", is_for_file ? "wrote a new secret to " : "", shown);
    }
    return true;
}

const struct command secret_command = {
    .name = "secret",
    .ignores_endpoints = true,
    .arguments = "[FILE]",
    .summary = "Make a secret for `serve --secret-file`",
    .details = "It is 256 random bits. FILE must be new, and only its owner can read it; without\n"
               "one, the secret is printed. No cluster is called.",
    .examples = "flotilla secret cluster.secret",
    .run = run_secret,
};
