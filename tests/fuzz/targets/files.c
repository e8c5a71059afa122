/* The stamp and the witness, read from files in a directory of this process's own. Inputs of an
 * even size get their checksums repaired. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "storage/stamp.h"
#include "storage/witness.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_FILE_BYTES = 4096, SLOT_SPACING_BYTES = 512, SLOT_BYTES = 16 };

static char directory[PATH_MAX];
static char path[PATH_MAX + NAME_MAX];

static void remove_directory(void)
{
    unlink(path);
    rmdir(directory);
}

static void make_directory(const char *file_name)
{
    if (directory[0] == '\0') {
        const char *parent = getenv("TMPDIR");
        snprintf(directory, sizeof directory, "%s/flotilla-fuzz-XXXXXX",
                 parent != NULL ? parent : "/tmp");
        ASSERT(mkdtemp(directory) != NULL && atexit(remove_directory) == 0);
        snprintf(path, sizeof path, "%s/%s", directory, file_name);
    }
}

static void write_input(const char *file_name, struct slice input,
                        void (*repair)(uint8_t *bytes, size_t size))
{
    uint8_t bytes[MAX_FILE_BYTES];
    input.size = MIN(input.size, sizeof bytes);
    slice_copy_to(input, bytes);
    if (input.size % 2 == 0) {
        repair(bytes, input.size);
    }
    make_directory(file_name);
    unlink(path); /* Truncating instead would make some file systems flush. */
    fuzz_write_file(path, slice_make(bytes, input.size));
}

static void add_file_as_seed(void)
{
    uint8_t bytes[MAX_FILE_BYTES];
    int fd = open(path, O_RDONLY);
    ssize_t size = read(fd, bytes, sizeof bytes);
    ASSERT(size > 0 && close(fd) == 0);
    fuzz_add_seed(slice_make(bytes, size));
}

static void try_stamp(struct slice input)
{
    write_input(STAMP_FILE_NAME, input, fuzz_repair_trailing_crc);
    struct stamp stamp;
    enum stamp_outcome outcome = stamp_read(directory, &stamp);
    ASSERT(outcome != STAMP_ABSENT);
    if (outcome == STAMP_FOUND) {
        ASSERT(strlen(stamp.node_name) <= STAMP_MAX_NAME_BYTES &&
               stamp.agreement.size < input.size);
        stamp_free(&stamp);
    }
}

static void make_stamps(void)
{
    make_directory(STAMP_FILE_NAME);
    struct stamp stamp = {.node_name = "n1", .incarnation = 7};
    for (int i = 0; i < 2; i++) {
        stamp_write(directory, &stamp);
        add_file_as_seed();
        buffer_append(&stamp.agreement, slice_from_text("agreement"));
        buffer_append(&stamp.admission, slice_from_text("admission"));
        stamp.cluster_version = 1;
        stamp.has_stores = true;
    }
    stamp_free(&stamp);
}

const struct fuzz_target stamp_target = {"stamp", try_stamp, make_stamps, false};

static void repair_slots(uint8_t *bytes, size_t size)
{
    for (size_t start = 0; start + SLOT_BYTES <= size; start += SLOT_SPACING_BYTES) {
        fuzz_repair_trailing_crc(bytes + start, SLOT_BYTES);
    }
}

/* Whatever the file held, a number recorded in it must be there at the next start. */
static void use_witness(struct slice input)
{
    (void)input;
    fuzz_allow_stop();
    struct witness *witness = witness_open(directory);
    uint64_t number = MAX(witness_get_number(witness), witness_get_number(witness) + 1);
    witness_record(witness, number);
    witness_close(witness);
    witness = witness_open(directory);
    ASSERT(witness_get_number(witness) == number);
    witness_close(witness);
}

static void try_witness(struct slice input)
{
    write_input(WITNESS_FILE_NAME, input, repair_slots);
    /* A stop leaves the file open, on the lowest descriptor that was free. */
    int next_fd = open(path, O_RDONLY);
    close(next_fd);
    if (!fuzz_survive_stop(use_witness, input)) {
        close(next_fd);
    }
}

static void make_witnesses(void)
{
    make_directory(WITNESS_FILE_NAME);
    struct witness *witness = witness_open(directory);
    for (uint64_t number = 1; number <= 2; number++) {
        witness_record(witness, number);
        add_file_as_seed();
    }
    witness_close(witness);
}

const struct fuzz_target witness_target = {"witness", try_witness, make_witnesses, false};
