/* The files of `import`. Every pair that is read must survive being exported in both formats, as
 * must any bytes at all, and no line of our CSV may hold a formula. */
#include <stdlib.h>

#include "server/cli/pairs/pair_file.h"
#include "tests/fuzz/fuzz.h"

static void start_reading(struct pair_reader *reader, struct slice text, struct failure *failure)
{
    FILE *stream = fmemopen((void *)text.data, text.size, "r");
    ASSERT(stream != NULL);
    *failure = (struct failure){0};
    *reader = (struct pair_reader){
        .parsing.lines = {.stream = stream, .name = "input", .failure = failure}};
}

static void stop_reading(struct pair_reader *reader)
{
    fclose(reader->parsing.lines.stream);
    pair_reader_close(reader);
}

/* The caller frees the bytes. */
static struct slice export_pair(enum pair_format format, const struct pair *pair)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    pair_write_start(format, out);
    pair_write(format, pair, out);
    fclose(out);
    return slice_make(text, size);
}

/* Under both separators that spreadsheets assume. Only commas heed our quotes. */
static void check_no_formula(struct slice csv)
{
    bool is_quoted = false;
    bool is_at_cell_start = true;
    for (size_t i = 0; i < csv.size; i++) {
        uint8_t byte = csv.data[i];
        ASSERT(!is_at_cell_start || strchr("=+-@\t\r", byte) == NULL);
        is_quoted ^= byte == '"';
        is_at_cell_start = byte == '\n' || byte == ';' || (byte == ',' && !is_quoted) ||
                           (is_at_cell_start && (byte == '"' || byte == ' '));
    }
}

static void check_round_trips(const struct pair *pair)
{
    for (enum pair_format format = PAIR_FORMAT_JSONL; format <= PAIR_FORMAT_CSV; format++) {
        struct slice text = export_pair(format, pair);
        if (format == PAIR_FORMAT_CSV) {
            check_no_formula(text);
        }
        struct failure failure;
        struct pair_reader reader;
        struct pair back;
        start_reading(&reader, text, &failure);
        ASSERT(pair_reader_take(&reader, &back) && slice_equal(back.key, pair->key) &&
               slice_equal(back.value, pair->value) && back.ttl_ms == pair->ttl_ms);
        ASSERT(!pair_reader_take(&reader, &back) && failure.exit_code == CLI_OK);
        stop_reading(&reader);
        free((void *)text.data);
    }
}

static void try_pairs(struct slice input)
{
    enum { MAX_ROUND_TRIPS = 4 };
    if (input.size == 0) {
        return;
    }
    size_t key_size = 1 + input.data[0] % input.size;
    check_round_trips(
        &(struct pair){slice_make(input.data, key_size), slice_skip(input, key_size), 0});

    struct failure failure;
    struct pair_reader reader;
    struct pair pair;
    start_reading(&reader, input, &failure);
    reader.parsing.ignores_unknown = input.size % 2 == 0;
    for (size_t count = 0; pair_reader_take(&reader, &pair); count++) {
        if (pair.key.size > 0 && count < MAX_ROUND_TRIPS) {
            check_round_trips(&pair);
        }
    }
    ASSERT(failure.exit_code == CLI_OK ? reader.parsing.lines.taken_bytes + 1 >= input.size
                                       : strstr(failure.message, "input line ") == failure.message);
    stop_reading(&reader);
}

static void make_pairs(void)
{
    struct pair pairs[] = {{slice_from_text("=a"), slice_from_text("\"b\", c;d"), 0},
                           {slice_from_text("a"), slice_from_text("\xf8\n"), 5000}};
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        struct slice text = export_pair(i % 2 ? PAIR_FORMAT_CSV : PAIR_FORMAT_JSONL, &pairs[i / 2]);
        fuzz_add_seed(text);
        free((void *)text.data);
    }
    fuzz_add_seed(
        slice_from_text("\xef\xbb\xbfTitle\r\n\r\nValue; Key;\r\n\"1\r\n2\"; a\r\n;;\r\n"));
}

const struct fuzz_target pairs_target = {"pairs", try_pairs, make_pairs, false};
