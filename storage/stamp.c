/* Encodes the stamp, and replaces its file by rename. */
#include "storage/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "base/reader.h"

#define MAGIC "FLOTILLA"

enum { MAX_FILE_BYTES = 8 * MIB, CHECKSUM_BYTES = 4 };

static void encode(const struct stamp *stamp, struct buffer *bytes)
{
    buffer_append(bytes, slice_from_text(MAGIC));
    buffer_append_u32(bytes, STAMP_VERSION);
    buffer_append_sized(bytes, slice_from_text(stamp->node_name));
    buffer_append_u64(bytes, stamp->incarnation);
    buffer_append(bytes, slice_make(stamp->list_digest, STAMP_DIGEST_BYTES));
    buffer_append_sized(bytes, slice_from_text(stamp->listed_address));
    buffer_append_sized(bytes, slice_from_text(stamp->listed_listener));
    buffer_append_sized(bytes, buffer_slice(&stamp->agreement));
    buffer_append_sized(bytes, buffer_slice(&stamp->admission));
    buffer_append_u32(bytes, stamp->cluster_version);
    buffer_append_u8(bytes, stamp->has_stores);
    buffer_append_u32(bytes, checksum_crc32c(buffer_slice(bytes)));
}

static bool decode_fields(struct reader *reader, struct stamp *stamp)
{
    struct slice name = reader_take_sized(reader);
    uint64_t incarnation = reader_take_u64(reader);
    struct slice digest = reader_take(reader, STAMP_DIGEST_BYTES);
    struct slice address = reader_take_sized(reader);
    struct slice listener = reader_take_sized(reader);
    struct slice agreement = reader_take_sized(reader);
    struct slice admission = reader_take_sized(reader);
    uint32_t cluster_version = reader_take_u32(reader);
    bool has_stores = reader_take_u8(reader) != 0;
    if (!reader_is_done(reader) || name.size > STAMP_MAX_NAME_BYTES ||
        address.size > STAMP_MAX_ADDRESS_BYTES || listener.size > STAMP_MAX_ADDRESS_BYTES) {
        return false;
    }
    *stamp = (struct stamp){
        .incarnation = incarnation, .cluster_version = cluster_version, .has_stores = has_stores};
    slice_copy_to(name, stamp->node_name);
    slice_copy_to(digest, stamp->list_digest);
    slice_copy_to(address, stamp->listed_address);
    slice_copy_to(listener, stamp->listed_listener);
    buffer_append(&stamp->agreement, agreement);
    buffer_append(&stamp->admission, admission);
    return true;
}

static enum stamp_outcome decode(struct slice bytes, struct stamp *stamp)
{
    if (bytes.size < CHECKSUM_BYTES) {
        return STAMP_DAMAGED;
    }
    struct slice body = slice_make(bytes.data, bytes.size - CHECKSUM_BYTES);
    struct reader trailer = reader_make(slice_skip(bytes, body.size));
    struct reader reader = reader_make(body);
    if (reader_take_u32(&trailer) != checksum_crc32c(body) ||
        !slice_equal(reader_take(&reader, strlen(MAGIC)), slice_from_text(MAGIC))) {
        return STAMP_DAMAGED;
    }
    uint32_t version = reader_take_u32(&reader);
    if (version != STAMP_VERSION) {
        return version > STAMP_VERSION ? STAMP_LATER_VERSION : STAMP_DAMAGED;
    }
    return decode_fields(&reader, stamp) ? STAMP_FOUND : STAMP_DAMAGED;
}

static void require(bool succeeded, const char *action, const char *directory)
{
    if (!succeeded) {
        fatal_stop(FATAL_STORAGE, "cannot %s the stamp in %s: %m", action, directory);
    }
}

static void sync_directory(const char *directory)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(fd >= 0 && fsync(fd) == 0, "sync", directory);
    close(fd);
}

enum stamp_outcome stamp_read(const char *directory, struct stamp *stamp)
{
    char *path = alloc_format("%s/" STAMP_FILE_NAME, directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    require(fd >= 0 || errno == ENOENT, "open", directory);
    free(path);
    if (fd < 0) {
        return STAMP_ABSENT;
    }
    struct buffer bytes = {0};
    buffer_reserve(&bytes, MAX_FILE_BYTES);
    ssize_t count = 0;
    while ((count = read(fd, bytes.data + bytes.size, MAX_FILE_BYTES - bytes.size)) != 0) {
        require(count > 0, "read", directory);
        bytes.size += (size_t)count;
    }
    close(fd);
    enum stamp_outcome outcome = decode(buffer_slice(&bytes), stamp);
    buffer_free(&bytes);
    return outcome;
}

void stamp_write(const char *directory, const struct stamp *stamp)
{
    struct buffer bytes = {0};
    encode(stamp, &bytes);

    char *path = alloc_format("%s/" STAMP_FILE_NAME, directory);
    char *draft_path = alloc_format("%s/" STAMP_DRAFT_FILE_NAME, directory);
    int fd = open(draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd >= 0, "create", directory);
    for (struct slice rest = buffer_slice(&bytes); rest.size > 0;) {
        ssize_t count = write(fd, rest.data, rest.size);
        require(count > 0, "write", directory);
        rest = slice_skip(rest, (size_t)count);
    }
    require(fsync(fd) == 0 && close(fd) == 0, "sync", directory);
    /* The stamp may vouch for files made beside it, so their names become durable first. */
    sync_directory(directory);
    require(rename(draft_path, path) == 0, "replace", directory);
    sync_directory(directory);
    free(draft_path);
    free(path);
    buffer_free(&bytes);
}

void stamp_free(struct stamp *stamp)
{
    buffer_free(&stamp->agreement);
    buffer_free(&stamp->admission);
}
