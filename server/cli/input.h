/* What a command reads: values, files, lines and answers. */
#pragma once

#include "server/cli/command.h"

struct input_file {
    int descriptor;
    const char *name; /* For errors. */
};

/* The path `-` is standard input. Close it only after success. */
bool input_open(struct cli *cli, const char *path, struct input_file *file);
void input_close(const struct input_file *file);

/* Waits for some bytes or the end, and appends what else is ready, up to about `wanted_bytes`. */
bool input_read_part(struct cli *cli, const struct input_file *file, size_t wanted_bytes,
                     struct buffer *part, bool *is_at_end);

/* The whole file, in cli->arena. The path `-` is standard input. */
bool input_read_file(struct cli *cli, const char *path, size_t max_bytes, struct slice *bytes);

/* The argument at `index`; if that is absent or `-`, standard input, byte for byte. */
bool input_read_value(struct cli *cli, size_t index, struct slice *value);

/* Standard input in runs of whole lines. Zero is a fresh reader; free its buffer. */
struct line_reader {
    struct buffer buffer;
    size_t taken_bytes;
    bool is_at_end;
};

/* Waits for one line, and adds what else is ready, up to about `wanted_bytes`. The lines are valid
 * until the next call, and are empty at the end. Only the last line may lack its newline. */
bool input_read_lines(struct cli *cli, struct line_reader *reader, size_t wanted_bytes,
                      struct slice *lines);

/* Whether a read would return at once. */
bool input_is_ready(void);

/* States a loss and asks whether to go on. Without a terminal it fails, and names --yes. */
bool input_confirm(struct cli *cli, const char *format, ...) __attribute__((format(printf, 2, 3)));
