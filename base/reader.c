/* Decodes integers and byte runs with every length checked. */
#include "base/reader.h"

#include <endian.h>

static void fail(struct reader *reader)
{
    *reader = (struct reader){.failed = true};
}

struct slice reader_take(struct reader *reader, size_t size)
{
    if (size > reader->rest.size) {
        fail(reader);
        return SLICE_EMPTY;
    }
    struct slice taken = slice_make(reader->rest.data, size);
    reader->rest = slice_skip(reader->rest, size);
    return taken;
}

uint8_t reader_take_u8(struct reader *reader)
{
    uint8_t value = 0;
    slice_copy_to(reader_take(reader, sizeof value), &value);
    return value;
}

uint32_t reader_take_u32(struct reader *reader)
{
    uint32_t big_endian = 0;
    slice_copy_to(reader_take(reader, sizeof big_endian), &big_endian);
    return be32toh(big_endian);
}

uint64_t reader_take_u64(struct reader *reader)
{
    uint64_t big_endian = 0;
    slice_copy_to(reader_take(reader, sizeof big_endian), &big_endian);
    return be64toh(big_endian);
}

uint64_t reader_take_varint(struct reader *reader)
{
    uint64_t value = 0;
    size_t size = 0;
    for (unsigned shift = 0; shift < 64 && size < reader->rest.size; shift += 7) {
        uint8_t byte = reader->rest.data[size++];
        if (shift == 63 && byte > 1) {
            break;
        }
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            reader->rest = slice_skip(reader->rest, size);
            return value;
        }
    }
    fail(reader);
    return 0;
}

struct slice reader_take_sized(struct reader *reader)
{
    return reader_take(reader, reader_take_varint(reader));
}
