/* Writes Prometheus's text format. */
#pragma once

#include "base/buffer.h"
#include "server/metrics/durations.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    struct buffer text;
    const char *family;
};

/* Names and values in turn. The values are any UTF-8. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

/* `type` is "counter", "gauge" or "histogram". */
void exposition_begin(struct exposition *out, const char *family, const char *type,
                      const char *help);

/* To the family that was begun last. */
void exposition_add(struct exposition *out, const char *const *labels, double value);
void exposition_add_histogram(struct exposition *out, const char *const *labels,
                              const struct durations *durations);

/* A whole family of one series. A name that ends in `_total` is a counter's. */
void exposition_put(struct exposition *out, const char *family, const char *help, double value);
