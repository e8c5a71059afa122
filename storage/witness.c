/* Keeps the witness in two slots of one file, so that a torn write spoils only the newer. */
#include "storage/witness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/buffer.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/logging.h"
#include "base/macros.h"
#include "base/reader.h"

enum {
    WITNESS_VERSION = 1,
    SLOT_COUNT = 2,
    SLOT_SPACING_BYTES = 512, /* A sector each. */
    SLOT_BODY_BYTES = 12,
    SLOT_BYTES = 16,
};

struct witness {
    char *path;
    int fd;
    uint64_t number;
    size_t next_slot;
    struct buffer encoded;
};

static void require(const struct witness *witness, bool succeeded, const char *action)
{
    if (!succeeded) {
        fatal_stop(FATAL_STORAGE, "cannot %s %s: %m", action, witness->path);
    }
}

/* Zero for a slot that was never written, or is spoilt. */
static uint64_t read_slot(const struct witness *witness, size_t slot)
{
    static const uint8_t unwritten[SLOT_BYTES] = {0};
    uint8_t bytes[SLOT_BYTES] = {0};
    require(witness, pread(witness->fd, bytes, SLOT_BYTES, (off_t)(slot * SLOT_SPACING_BYTES)) >= 0,
            "read");
    struct reader reader = reader_make(slice_make(bytes, SLOT_BYTES));
    uint32_t version = reader_take_u32(&reader);
    uint64_t number = reader_take_u64(&reader);
    if (reader_take_u32(&reader) != checksum_crc32c(slice_make(bytes, SLOT_BODY_BYTES))) {
        if (memcmp(bytes, unwritten, SLOT_BYTES) != 0) {
            LOG_WARN("ignoring slot %zu of %s: its checksum is wrong", slot, witness->path);
        }
        return 0;
    }
    if (version != WITNESS_VERSION) {
        fatal_stop(FATAL_VERSION, "%s has version %" PRIu32 " and this build reads version %d",
                   witness->path, version, WITNESS_VERSION);
    }
    return number;
}

static struct witness *load(const char *directory, int flags)
{
    struct witness *witness = ALLOC(struct witness);
    witness->path = alloc_format("%s/" WITNESS_FILE_NAME, directory);
    witness->fd = open(witness->path, flags | O_CLOEXEC, 0600);
    require(witness, witness->fd >= 0, "open");
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        uint64_t number = read_slot(witness, slot);
        if (number > witness->number) {
            witness->number = number;
            witness->next_slot = (slot + 1) % SLOT_COUNT;
        }
    }
    return witness;
}

static void destroy(struct witness *witness)
{
    require(witness, close(witness->fd) == 0, "close");
    buffer_free(&witness->encoded);
    free(witness->path);
    free(witness);
}

struct witness *witness_open(const char *directory)
{
    return load(directory, O_RDWR | O_CREAT);
}

uint64_t witness_read(const char *directory)
{
    struct witness *witness = load(directory, O_RDONLY);
    uint64_t number = witness->number;
    destroy(witness);
    return number;
}

void witness_sync(struct witness *witness)
{
    require(witness, fdatasync(witness->fd) == 0, "sync");
}

void witness_close(struct witness *witness)
{
    witness_sync(witness);
    destroy(witness);
}

uint64_t witness_get_number(const struct witness *witness)
{
    return witness->number;
}

void witness_record(struct witness *witness, uint64_t number)
{
    ASSERT(number >= witness->number);
    struct buffer *encoded = &witness->encoded;
    buffer_clear(encoded);
    buffer_append_u32(encoded, WITNESS_VERSION);
    buffer_append_u64(encoded, number);
    buffer_append_u32(encoded, checksum_crc32c(buffer_slice(encoded)));
    off_t offset = (off_t)(witness->next_slot * SLOT_SPACING_BYTES);
    require(witness, pwrite(witness->fd, encoded->data, SLOT_BYTES, offset) == SLOT_BYTES, "write");
    witness->number = number;
    witness->next_slot = (witness->next_slot + 1) % SLOT_COUNT;
}
