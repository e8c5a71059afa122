/* `secret`. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "server/cli/commands.h"
#include "server/cli/message_json.h"
#include "server/cli/output.h"
#include "server/cli/text.h"
#include "server/runtime/system.h"

enum { RANDOM_BYTES = 32 };

static bool write_new_file(struct cli *cli, const char *path, const char *secret)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 && errno == EEXIST) {
        return failure_set(&cli->failure, "ALREADY_EXISTS",
                           "%s exists, and a cluster may depend on it; name another file", path);
    }
    if (file < 0) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot make %s: %s", path, strerror(errno));
    }
    bool ok = dprintf(file, "%s\n", secret) > 0 && fsync(file) == 0;
    if (!ok) {
        failure_set(&cli->failure, "IO_ERROR", "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return ok;
}

static bool run_secret(struct cli *cli, const void *options)
{
    (void)options;
    uint8_t random[RANDOM_BYTES];
    system_fill_random(random, sizeof random);
    const char *secret = text_encode_base64(slice_make(random, sizeof random), &cli->arena);
    bool is_for_file = cli->word_count > 0 && strcmp(cli->words[0], "-") != 0;
    if (is_for_file && !write_new_file(cli, cli->words[0], secret)) {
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
    .arguments = "[FILE]",
    .summary = "Make a secret for `serve --secret-file`",
    .details = "It is 256 random bits. FILE must be new, and only its owner can read it; without\n"
               "one, the secret is printed. No cluster is called.",
    .examples = "flotilla secret cluster.secret",
    .run = run_secret,
};
