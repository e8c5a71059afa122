/* Reads the file as a script, so that it survives editors and other systems' line ends. */
#include "server/cli/cursor_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/macros.h"
#include "base/reader.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/script.h"
#include "server/cli/text.h"
#include "server/peers/key_file.h"

#define MARK "flotilla-cursor"
#define VERSION "1"

enum { MAX_FILE_BYTES = 64 * MIB, CHECKSUM_BYTES = 4 };

uint64_t cursor_file_name_selection(const Flotilla__V1__Selection *selection)
{
    /* All targets are strings in one union. */
    uint64_t hash = checksum_hash64(slice_from_text(selection->group), selection->target_case);
    return checksum_hash64(slice_from_field(selection->key_prefix), hash);
}

static bool decode_word(struct cli *cli, struct slice word, saved_cursors *cursors)
{
    struct slice bytes;
    if (!text_decode_token((const char *)word.data, &cli->arena, &bytes) ||
        bytes.size < CHECKSUM_BYTES) {
        return false;
    }
    struct reader whole = reader_make(bytes);
    struct reader reader = reader_make(reader_take(&whole, bytes.size - CHECKSUM_BYTES));
    if (reader_take_u32(&whole) != checksum_crc32c(reader.rest)) {
        return false;
    }
    while (reader.rest.size > 0 && !reader.failed) {
        struct saved_cursor saved = {.name = reader_take_u64(&reader)};
        saved.bytes = reader_take_sized(&reader);
        VECTOR_PUSH(cursors, saved);
    }
    return !reader.failed;
}

static bool parse(struct cli *cli, const char *path, struct slice text, saved_cursors *cursors)
{
    struct script script;
    struct script_line line;
    struct status status = {0};
    if (!script_open(&script, text, &cli->arena, &status) ||
        !script_take_line(&script, &line, &status) ||
        !slice_equal(line.words[0], slice_from_text(MARK))) {
        return CLI_FAIL_USAGE(cli, "%s is not a cursor file, and was left alone", path);
    }
    if (line.word_count > 1 && !slice_equal(line.words[1], slice_from_text(VERSION))) {
        return failure_set(&cli->failure, "VERSION_UNSUPPORTED",
                           "%s is a cursor file of a version that this release cannot read", path);
    }
    if (line.word_count != 3 || !decode_word(cli, line.words[2], cursors) ||
        script_take_line(&script, &line, &status) || !status_is_ok(&status)) {
        return CLI_FAIL_USAGE(cli, "the cursor file %s is damaged; delete it to start anew", path);
    }
    return true;
}

bool cursor_file_read(struct cli *cli, struct cursor_file *file, saved_cursors *cursors)
{
    const char *path = file->path;
    /* So that a link's target is replaced, and not the link. */
    char *target = realpath(path, NULL);
    if (target == NULL) {
        return errno == ENOENT ||
               failure_set(&cli->failure, "IO_ERROR", "cannot open %s: %s", path, strerror(errno));
    }
    file->path = arena_string(&cli->arena, target);
    free(target);
    struct stat facts;
    if (stat(file->path, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return CLI_FAIL_USAGE(cli, "the cursor file %s is not a regular file", path);
    }
    struct slice text;
    if (!input_read_file(cli, file->path, MAX_FILE_BYTES, &text)) {
        return false;
    }
    if (text.size == 0) {
        /* As mktemp makes it, but also as a failed copy leaves it. */
        output_note("%s is empty, so this watch starts anew",
                    text_escape(slice_from_text(path), &cli->arena));
    }
    return text.size == 0 || parse(cli, path, text, cursors);
}

bool cursor_file_write(struct cli *cli, struct cursor_file *file, const saved_cursors *cursors)
{
    struct buffer bytes = {0};
    VECTOR_FOREACH (saved, cursors) {
        buffer_append_u64(&bytes, saved->name);
        buffer_append_sized(&bytes, saved->bytes);
    }
    buffer_append_u32(&bytes, checksum_crc32c(buffer_slice(&bytes)));
    if (slice_equal(buffer_slice(&bytes), buffer_slice(&file->written))) {
        buffer_free(&bytes);
        return true;
    }
    buffer_free(&file->written);
    file->written = bytes;

    struct arena arena = {0};
    char *text =
        alloc_format(MARK " " VERSION " %s\n", text_encode_token(buffer_slice(&bytes), &arena));
    struct refusal refusal;
    bool ok = key_file_write(file->path, slice_from_text(text), &refusal) ||
              failure_set(&cli->failure, "IO_ERROR", "%s", refusal.message);
    free(text);
    arena_free(&arena);
    return ok;
}

void cursor_file_close(struct cursor_file *file)
{
    buffer_free(&file->written);
}
