/* Lets the fuzzer go on after fatal_stop(). The jump abandons all that the input had allocated, so
 * the linker sends our allocations through here to be listed. */
#include <protobuf-c/protobuf-c.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fatal.h"
#include "tests/fuzz/fuzz.h"

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_reallocarray(void *memory, size_t count, size_t size) __asm__("__real_reallocarray");
int real_vasprintf(char **text, const char *format, va_list arguments) __asm__("__real_vasprintf");
void real_free(void *memory) __asm__("__real_free");

void *listed_malloc(size_t size) __asm__("__wrap_malloc");
void *listed_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *listed_reallocarray(void *memory, size_t count, size_t size) __asm__("__wrap_reallocarray");
int listed_vasprintf(char **text, const char *format,
                     va_list arguments) __asm__("__wrap_vasprintf");
void listed_free(void *memory) __asm__("__wrap_free");

__typeof__(protobuf_c_message_unpack) real_unpack __asm__("__real_protobuf_c_message_unpack");
__typeof__(protobuf_c_message_unpack) listed_unpack __asm__("__wrap_protobuf_c_message_unpack");
__typeof__(protobuf_c_message_free_unpacked)
    real_free_unpacked __asm__("__real_protobuf_c_message_free_unpacked");
__typeof__(protobuf_c_message_free_unpacked)
    listed_free_unpacked __asm__("__wrap_protobuf_c_message_free_unpacked");

enum { MAX_BLOCKS = 1 << 20 };

/* Addresses are no coverage, and comparing them here would slow every target down. */
#ifdef __clang__
#define UNINSTRUMENTED __attribute__((no_sanitize("coverage", "address", "undefined")))
#else
#define UNINSTRUMENTED
#endif

static bool is_listing;
static bool may_stop;
static void *blocks[MAX_BLOCKS];
static size_t block_count;
static jmp_buf after_stop;

UNINSTRUMENTED static void *list(void *memory)
{
    if (is_listing && memory != NULL) {
        ASSERT(block_count < MAX_BLOCKS);
        blocks[block_count++] = memory;
    }
    return memory;
}

/* Most blocks die young, so the search starts at the end. */
UNINSTRUMENTED static void unlist(const void *memory)
{
    for (size_t i = block_count; memory != NULL && i-- > 0;) {
        if (blocks[i] == memory) {
            blocks[i] = blocks[--block_count];
            blocks[block_count] = NULL;
            return;
        }
    }
}

void *listed_malloc(size_t size)
{
    return list(real_malloc(size));
}

void *listed_calloc(size_t count, size_t size)
{
    return list(real_calloc(count, size));
}

void *listed_reallocarray(void *memory, size_t count, size_t size)
{
    unlist(memory);
    return list(real_reallocarray(memory, count, size));
}

int listed_vasprintf(char **text, const char *format, va_list arguments)
{
    int length = real_vasprintf(text, format, arguments);
    list(length < 0 ? NULL : *text);
    return length;
}

void listed_free(void *memory)
{
    unlist(memory);
    real_free(memory);
}

static void *allocate_for_message(void *context, size_t size)
{
    (void)context;
    return listed_malloc(size);
}

static void free_for_message(void *context, void *memory)
{
    (void)context;
    listed_free(memory);
}

/* In place of protobuf-c's default, which calls malloc() from inside its own library. */
static ProtobufCAllocator listed_allocator = {allocate_for_message, free_for_message, NULL};

ProtobufCMessage *listed_unpack(const ProtobufCMessageDescriptor *type,
                                ProtobufCAllocator *allocator, size_t size, const uint8_t *bytes)
{
    return real_unpack(type, allocator != NULL ? allocator : &listed_allocator, size, bytes);
}

void listed_free_unpacked(ProtobufCMessage *message, ProtobufCAllocator *allocator)
{
    real_free_unpacked(message, allocator != NULL ? allocator : &listed_allocator);
}

/* OpenSSL allocates for itself, so a stop leaves a snapshot's hashing behind. Whatever else loses
 * that also loses the reader or writer around it, which shows. */
const char *list_excused_leaks(void) __asm__("__lsan_default_suppressions");

const char *list_excused_leaks(void)
{
    return "leak:libcrypto.so\n";
}

void fuzz_abandon_input(void)
{
    longjmp(after_stop, 1);
}

static void jump_out(enum fatal_cause cause, const char *message)
{
    if (!may_stop || cause == FATAL_STORAGE || strstr(message, "assertion failed") != NULL) {
        fprintf(stderr, "stopped without need: %s\n", message);
        abort();
    }
    fuzz_abandon_input();
}

void fuzz_allow_stop(void)
{
    may_stop = true;
}

bool fuzz_survive_stop(void (*run)(struct slice input), struct slice input)
{
    fatal_set_hook(jump_out);
    is_listing = true;
    may_stop = false;
    if (setjmp(after_stop) == 0) {
        run(input);
        is_listing = false;
        memset(blocks, 0, block_count * sizeof *blocks); /* What is left is for LeakSanitizer. */
        block_count = 0;
        return true;
    }
    is_listing = false;
    while (block_count > 0) {
        listed_free(blocks[block_count - 1]);
    }
    return false;
}
