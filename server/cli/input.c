/* Bounded, blocking reads of files and standard input. */
#include "server/cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <strings.h>
#include <unistd.h>

#include "base/quantity.h"
#include "groups/common/limits.h"
#include "server/cli/output.h"
#include "server/text/text.h"

enum { CHUNK_BYTES = 64 * KIB, MAX_ANSWER_BYTES = 16 };

static bool wait_readable(int file, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = file, .events = POLLIN}, 1, timeout_ms) > 0;
}

bool input_is_ready(void)
{
    return wait_readable(STDIN_FILENO, 0);
}

static bool read_chunk(struct cli *cli, int file, const char *name, struct buffer *buffer,
                       bool *is_at_end)
{
    buffer_reserve(buffer, CHUNK_BYTES);
    for (;;) {
        ssize_t size = read(file, buffer->data + buffer->size, CHUNK_BYTES);
        if (size >= 0) {
            buffer->size += (size_t)size;
            *is_at_end = size == 0;
            return true;
        }
        if (errno != EINTR && errno != EAGAIN) {
            return failure_set(&cli->failure, "IO_ERROR", "cannot read %s: %s", name,
                               strerror(errno));
        }
        wait_readable(file, -1);
    }
}

bool input_open(struct cli *cli, const char *path, struct input_file *file)
{
    bool is_stdin = strcmp(path, "-") == 0;
    file->name = is_stdin ? "standard input" : path;
    file->descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot read %s: %s", path, strerror(errno));
    }
    if (isatty(file->descriptor)) {
        output_note("reading from the terminal; end with Ctrl-D");
    }
    return true;
}

void input_close(const struct input_file *file)
{
    if (file->descriptor != STDIN_FILENO) {
        close(file->descriptor);
    }
}

bool input_read_part(struct cli *cli, const struct input_file *file, size_t wanted_bytes,
                     struct buffer *part, bool *is_at_end)
{
    do {
        if (!read_chunk(cli, file->descriptor, file->name, part, is_at_end)) {
            return false;
        }
    } while (!*is_at_end && part->size < wanted_bytes && wait_readable(file->descriptor, 0));
    return true;
}

bool input_read_file(struct cli *cli, const char *path, size_t max_bytes, struct slice *bytes)
{
    struct input_file file;
    if (!input_open(cli, path, &file)) {
        return false;
    }
    struct buffer buffer = {0};
    bool ok = true;
    for (bool is_at_end = false; ok && !is_at_end;) {
        ok = read_chunk(cli, file.descriptor, file.name, &buffer, &is_at_end) &&
             (buffer.size <= max_bytes ||
              failure_set(&cli->failure, "TOO_LARGE", "%s holds more than %s; send less at once",
                          file.name, quantity_format_size(max_bytes).text));
    }
    *bytes = arena_copy(&cli->arena, buffer_slice(&buffer));
    buffer_free(&buffer);
    input_close(&file);
    return ok;
}

bool input_read_value(struct cli *cli, size_t index, struct slice *value)
{
    if (index < cli->word_count && strcmp(cli->words[index], "-") != 0) {
        *value = slice_from_text(cli->words[index]);
        return true;
    }
    return input_read_file(cli, "-", LIMIT_VALUE_BYTES, value);
}

bool input_read_lines(struct cli *cli, struct line_reader *reader, size_t wanted_bytes,
                      struct slice *lines)
{
    struct buffer *buffer = &reader->buffer;
    buffer_drop_front(buffer, reader->taken_bytes);
    size_t whole_bytes = 0;
    while (!reader->is_at_end &&
           (whole_bytes == 0 || (buffer->size < wanted_bytes && input_is_ready()))) {
        if (whole_bytes == 0 && buffer->size > LIMIT_VALUE_BYTES) {
            return failure_set(&cli->failure, "TOO_LARGE", "a line is longer than %s",
                               quantity_format_size(LIMIT_VALUE_BYTES).text);
        }
        size_t old_size = buffer->size;
        if (!read_chunk(cli, STDIN_FILENO, "standard input", buffer, &reader->is_at_end)) {
            return false;
        }
        const uint8_t *newline = memrchr(buffer->data + old_size, '\n', buffer->size - old_size);
        whole_bytes = newline != NULL ? (size_t)(newline + 1 - buffer->data) : whole_bytes;
    }
    reader->taken_bytes = reader->is_at_end ? buffer->size : whole_bytes;
    *lines = slice_make(buffer->data, reader->taken_bytes);
    return true;
}

bool input_confirm(struct cli *cli, const char *format, ...)
{
    char loss[FAILURE_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(loss, sizeof loss, format, values);
    va_end(values);
    if (!isatty(STDIN_FILENO)) {
        return failure_set(&cli->failure, "PRECONDITION_FAILED", "%s; add --yes to confirm", loss);
    }
    (void)fprintf(stderr, "flotilla: %s. Go on, for good? [y/N] ",
                  text_escape(slice_from_text(loss), &cli->arena));
    char answer[MAX_ANSWER_BYTES];
    bool is_yes = fgets(answer, sizeof answer, stdin) != NULL &&
                  (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
    return is_yes || failure_set(&cli->failure, "DECLINED", "nothing was changed");
}
