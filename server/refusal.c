/* Formats a refusal. */
#include "server/refusal.h"

#include <stdarg.h>
#include <stdio.h>

bool refuse(struct refusal *refusal, enum exit_code exit_code, const char *format, ...)
{
    refusal->exit_code = exit_code;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(refusal->message, sizeof refusal->message, format, arguments);
    va_end(arguments);
    return false;
}
