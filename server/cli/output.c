/* Writes through stdio, whose errors stick until output_flush looks. */
#include "server/cli/output.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>

#include "server/json/message_json.h"
#include "server/text/text.h"

bool output_is_json(const struct cli *cli)
{
    return cli->common.output == OUTPUT_JSON;
}

static void dump(json_t *json)
{
    json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    json_decref(json);
}

void output_json(json_t *json)
{
    dump(json);
    putchar('\n');
}

bool output_as_json(const struct cli *cli, const ProtobufCMessage *message)
{
    if (output_is_json(cli)) {
        output_json(message_json_build(message));
    }
    return output_is_json(cli);
}

void output_list_item(struct cli *cli, json_t *item)
{
    printf("%s\n", cli->listed_count++ == 0 ? "[" : ",");
    dump(item);
}

void output_end_list(const struct cli *cli)
{
    if (output_is_json(cli)) {
        puts(cli->listed_count == 0 ? "[]" : "\n]");
    }
}

void output_raw(struct slice bytes)
{
    if (bytes.size > 0) {
        (void)fwrite(bytes.data, 1, bytes.size, stdout);
    }
}

void output_escaped(struct slice bytes)
{
    struct buffer escaped = {0};
    text_append_escaped(&escaped, bytes);
    output_raw(buffer_slice(&escaped));
    buffer_free(&escaped);
}

void output_line(struct cli *cli, ProtobufCBinaryData token, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    if (token.len > 0) {
        printf(", token %s", text_encode_token(slice_from_field(token), &cli->arena));
    }
    putchar('\n');
}

void output_note(const char *format, ...)
{
    (void)fflush(stdout);
    (void)fputs("flotilla: ", stderr);
    va_list values;
    va_start(values, format);
    (void)vfprintf(stderr, format, values);
    va_end(values);
    (void)fputc('\n', stderr);
}

bool output_flush(struct cli *cli)
{
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return true;
    }
    if (errno == EPIPE) {
        /* Sockets need the signal ignored, but `flotilla scan | head` should end quietly. */
        (void)signal(SIGPIPE, SIG_DFL);
        (void)raise(SIGPIPE);
    }
    return failure_set(&cli->failure, "IO_ERROR", "cannot write the output: %s", strerror(errno));
}
