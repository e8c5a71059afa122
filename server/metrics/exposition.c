/* One line a sample. */
#include "server/metrics/exposition.h"

#include <stdio.h>

static const double us_per_second = 1e6;

static void append_label(struct buffer *text, const char *name, const char *value)
{
    bool is_first = text->data[text->size - 1] != '"';
    buffer_append_format(text, "%c%s=\"", is_first ? '{' : ',', name);
    for (; *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL) {
            buffer_append_u8(text, '\\');
        }
        buffer_append_u8(text, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    buffer_append_u8(text, '"');
}

/* `bound` may be NULL. */
static void append_sample(struct exposition *out, const char *suffix, const char *const *labels,
                          const char *bound, double value)
{
    buffer_append_format(&out->text, "%s%s", out->family, suffix);
    for (const char *const *label = labels; *label != NULL; label += 2) {
        append_label(&out->text, label[0], label[1]);
    }
    if (bound != NULL) {
        append_label(&out->text, "le", bound);
    }
    buffer_append_format(&out->text, "%s %.16g\n", labels[0] != NULL || bound != NULL ? "}" : "",
                         value);
}

void exposition_begin(struct exposition *out, const char *family, const char *type,
                      const char *help)
{
    out->family = family;
    buffer_append_format(&out->text, "# HELP %s %s\n# TYPE %s %s\n", family, help, family, type);
}

void exposition_add(struct exposition *out, const char *const *labels, double value)
{
    append_sample(out, "", labels, NULL, value);
}

void exposition_add_histogram(struct exposition *out, const char *const *labels,
                              const struct durations *durations)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= DURATION_BOUND_COUNT; i++) {
        char bound[32] = "+Inf";
        if (i < DURATION_BOUND_COUNT) {
            (void)snprintf(bound, sizeof bound, "%g",
                           (double)duration_bounds_us[i] / us_per_second);
        }
        count += durations->counts[i];
        append_sample(out, "_bucket", labels, bound, (double)count);
    }
    append_sample(out, "_sum", labels, NULL, (double)durations->sum_us / us_per_second);
    append_sample(out, "_count", labels, NULL, (double)count);
}

void exposition_put(struct exposition *out, const char *family, const char *help, double value)
{
    exposition_begin(out, family, strcmp(strrchr(family, '_'), "_total") == 0 ? "counter" : "gauge",
                     help);
    exposition_add(out, NO_LABELS, value);
}
