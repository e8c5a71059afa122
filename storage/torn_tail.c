/* Follows the framing of RocksDB's write-ahead logs and manifests, for which it has no interface.
 *
 *   blocks of 32 KiB, of fragments:  u32 masked CRC-32C | u16 size | u8 type | bytes
 *
 * The numbers are little-endian, and the checksum covers the type and the bytes. */
#include "storage/torn_tail.h"

#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/logging.h"
#include "base/macros.h"
#include "storage/folder.h"

#define DRAFT_NAME "draft"

enum { BLOCK_BYTES = 32 * KIB, HEADER_BYTES = 7, TYPE_OFFSET = 6 };
enum fragment_type { WHOLE = 1, FIRST = 2, MIDDLE = 3 };

struct survey {
    off_t sound_end; /* Of the last write before anything bad. */
    off_t used_end;  /* Only zeros follow. */
    bool is_broken;
    bool has_later_write; /* It begins after something bad. */
};

static void require(bool succeeded, const char *action, const char *path)
{
    if (!succeeded) {
        fatal_stop(FATAL_STORAGE, "cannot %s %s: %m", action, path);
    }
}

static bool is_intact(const uint8_t *fragment, size_t size)
{
    uint32_t stored = 0;
    memcpy(&stored, fragment, sizeof stored);
    uint32_t crc = checksum_crc32c(slice_make(fragment + TYPE_OFFSET, size - TYPE_OFFSET));
    return le32toh(stored) == (crc >> 15 | crc << 17) + 0xa282ead8;
}

static void survey_block(struct survey *survey, struct slice block, off_t offset)
{
    size_t used = block.size;
    while (used > 0 && block.data[used - 1] == 0) {
        used--;
    }
    survey->used_end = used > 0 ? offset + (off_t)used : survey->used_end;

    for (size_t at = 0; at + HEADER_BYTES <= block.size;) {
        const uint8_t *fragment = block.data + at;
        size_t size = HEADER_BYTES + (size_t)(fragment[4] | fragment[5] << 8);
        uint8_t type = fragment[TYPE_OFFSET];
        at += size;
        if (type == 0 || at > block.size) {
            survey->is_broken = true;
            return;
        }
        if (!is_intact(fragment, size)) {
            survey->is_broken = true;
        } else if (survey->is_broken) {
            survey->has_later_write |= type == WHOLE || type == FIRST;
        } else if (type != FIRST && type != MIDDLE) {
            survey->sound_end = offset + (off_t)at;
        }
    }
}

static void read_at(int fd, const char *path, off_t offset, size_t size, struct buffer *bytes)
{
    buffer_clear(bytes);
    buffer_reserve(bytes, size);
    for (ssize_t count = 1; count > 0 && bytes->size < size; bytes->size += (size_t)count) {
        count =
            pread(fd, bytes->data + bytes->size, size - bytes->size, offset + (off_t)bytes->size);
        require(count >= 0, "read", path);
    }
}

static struct survey survey_file(int fd, const char *path)
{
    struct survey survey = {0};
    struct buffer block = {0};
    for (off_t offset = 0; offset == 0 || block.size == BLOCK_BYTES; offset += BLOCK_BYTES) {
        read_at(fd, path, offset, BLOCK_BYTES, &block);
        survey_block(&survey, buffer_slice(&block), offset);
    }
    buffer_free(&block);
    return survey;
}

/* Returns the path of the copy, which is `label` behind a rising number. */
static struct path keep_copy(const char *directory, const char *label, struct slice tail)
{
    struct path folder = folder_join(directory, TORN_TAIL_FOLDER_NAME);
    struct listing copies;
    require(folder_make(directory, TORN_TAIL_FOLDER_NAME) &&
                folder_write_file(folder.text, DRAFT_NAME, tail) &&
                folder_list(folder.text, &copies),
            "write to", folder.text);
    char *name = alloc_format("%" PRIu64 "-%s", listing_find_last_number(&copies) + 1, label);
    struct path copy = folder_join(folder.text, name);
    require(rename(folder_join(folder.text, DRAFT_NAME).text, copy.text) == 0 &&
                folder_sync(folder.text),
            "write", copy.text);
    for (size_t i = 0; i + TORN_TAIL_MAX_COPIES < copies.names.count; i++) {
        (void)unlink(folder_join(folder.text, copies.names.items[i]).text);
    }
    free(name);
    listing_free(&copies);
    return copy;
}

static struct survey visit_file(const char *directory, const char *store_name, const char *name,
                                bool is_followed, bool mends)
{
    struct path path = folder_join(folder_join(directory, store_name).text, name);
    int fd = open(path.text, (mends ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    require(fd >= 0, "open", path.text);
    struct survey survey = survey_file(fd, path.text);
    bool is_torn = survey.used_end > survey.sound_end;
    if (is_torn && (survey.has_later_write || is_followed)) {
        fatal_stop(FATAL_DAMAGED,
                   "%s is damaged: the write at byte %jd is bad, and is not the last", path.text,
                   (intmax_t)survey.sound_end);
    }
    if (is_torn && mends) {
        struct buffer tail = {0};
        read_at(fd, path.text, survey.sound_end, (size_t)(survey.used_end - survey.sound_end),
                &tail);
        char *label = alloc_format("%s-%s-from-%jd", store_name, name, (intmax_t)survey.sound_end);
        struct path copy = keep_copy(directory, label, buffer_slice(&tail));
        require(ftruncate(fd, survey.sound_end) == 0 && fsync(fd) == 0, "shorten", path.text);
        LOG_WARN("dropped a torn write of %zu bytes from the end of %s; a copy is in %s", tail.size,
                 path.text, copy.text);
        free(label);
        buffer_free(&tail);
    }
    close(fd);
    return survey;
}

static bool visit_store(const char *directory, const char *store_name, bool mends)
{
    struct path store = folder_join(directory, store_name);
    struct listing files;
    require(folder_list(store.text, &files), "list", store.text);
    /* RocksDB will say what is wrong with this file. Other manifests are not in use. */
    char manifest[NAME_MAX];
    (void)folder_read_line(store.text, "CURRENT", manifest, sizeof manifest);

    bool is_followed = false;
    bool is_torn = false;
    for (size_t i = files.names.count; i-- > 0;) {
        const char *name = files.names.items[i];
        bool is_log = fnmatch("[0-9]*.log", name, 0) == 0;
        if (is_log || strcmp(name, manifest) == 0) {
            struct survey survey =
                visit_file(directory, store_name, name, is_log && is_followed, mends);
            is_followed |= is_log && survey.sound_end > 0;
            is_torn |= survey.used_end > survey.sound_end;
        }
    }
    listing_free(&files);
    return is_torn;
}

void torn_tail_drop(const char *directory, const char *store_name)
{
    (void)visit_store(directory, store_name, true);
}

bool torn_tail_find(const char *directory, const char *store_name)
{
    return visit_store(directory, store_name, false);
}
