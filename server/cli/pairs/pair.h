/* What `import` and `export` move, whatever it comes from or goes to. */
#pragma once

#include "base/slice.h"

struct pair {
    struct slice key;
    struct slice value;
    uint64_t ttl_ms; /* Zero if the key does not expire. */
};

/* The names of the fields in a file. */
#define PAIR_KEY "key"
#define PAIR_VALUE "value"
#define PAIR_TTL "ttl_ms"

#define PAIR_FORMAT_CHOICES "auto|jsonl|csv"
enum pair_format { PAIR_FORMAT_AUTO, PAIR_FORMAT_JSONL, PAIR_FORMAT_CSV };
