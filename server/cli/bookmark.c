/* Reads the file as a script, so that it survives editors and other systems' line ends. */
#include "server/cli/bookmark.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/macros.h"
#include "base/reader.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/script.h"
#include "server/peers/key_file.h"
#include "server/text/text.h"

enum { MAX_FILE_BYTES = 64 * MIB, CHECKSUM_BYTES = 4 };

bool bookmark_refuse_damaged(struct cli *cli, const struct bookmark_kind *kind, const char *path)
{
    return CLI_FAIL_USAGE(cli, "the %s %s is damaged; delete it to start anew", kind->noun, path);
}

static bool decode_word(struct cli *cli, struct slice word, struct slice *content)
{
    struct slice bytes;
    if (!text_decode_token((const char *)word.data, &cli->arena, &bytes) ||
        bytes.size < CHECKSUM_BYTES) {
        return false;
    }
    struct reader whole = reader_make(bytes);
    *content = reader_take(&whole, bytes.size - CHECKSUM_BYTES);
    return reader_take_u32(&whole) == checksum_crc32c(*content);
}

static bool parse(struct cli *cli, const struct bookmark_kind *kind, const char *path,
                  struct slice text, struct slice *content)
{
    struct script script;
    struct script_line line;
    struct status status = {0};
    if (!script_open(&script, text, &cli->arena, &status) ||
        !script_take_line(&script, &line, &status) ||
        !slice_equal(line.words[0], slice_from_text(kind->mark))) {
        return CLI_FAIL_USAGE(cli, "%s is not a %s, and was left alone", path, kind->noun);
    }
    if (line.word_count > 1 && !slice_equal(line.words[1], slice_from_text(kind->version))) {
        return failure_set(&cli->failure, "VERSION_UNSUPPORTED",
                           "%s is a %s of a version that this release cannot read", path,
                           kind->noun);
    }
    if (line.word_count != 3 || !decode_word(cli, line.words[2], content) ||
        script_take_line(&script, &line, &status) || !status_is_ok(&status)) {
        return bookmark_refuse_damaged(cli, kind, path);
    }
    return true;
}

bool bookmark_read(struct cli *cli, const struct bookmark_kind *kind, const char **path,
                   struct slice *content)
{
    const char *given = *path;
    *content = SLICE_EMPTY;
    /* So that a link's target is replaced, and not the link. */
    char *target = realpath(given, NULL);
    if (target == NULL) {
        return errno == ENOENT ||
               failure_set(&cli->failure, "IO_ERROR", "cannot open %s: %s", given, strerror(errno));
    }
    *path = arena_string(&cli->arena, target);
    free(target);
    struct stat facts;
    if (stat(*path, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return CLI_FAIL_USAGE(cli, "the %s %s is not a regular file", kind->noun, given);
    }
    struct slice text;
    if (!input_read_file(cli, *path, MAX_FILE_BYTES, &text)) {
        return false;
    }
    if (text.size == 0) {
        /* As mktemp makes it, but also as a failed copy leaves it. */
        output_note("%s is empty, so this %s starts anew",
                    text_escape(slice_from_text(given), &cli->arena), kind->task);
    }
    return text.size == 0 || parse(cli, kind, given, text, content);
}

bool bookmark_write(struct cli *cli, const struct bookmark_kind *kind, const char *path,
                    struct slice content)
{
    struct buffer bytes = {0};
    buffer_append(&bytes, content);
    buffer_append_u32(&bytes, checksum_crc32c(content));
    struct arena arena = {0};
    char *text = alloc_format("%s %s %s\n", kind->mark, kind->version,
                              text_encode_token(buffer_slice(&bytes), &arena));
    struct refusal refusal;
    bool ok = key_file_write(path, slice_from_text(text), &refusal) ||
              failure_set(&cli->failure, "IO_ERROR", "%s", refusal.message);
    free(text);
    arena_free(&arena);
    buffer_free(&bytes);
    return ok;
}
