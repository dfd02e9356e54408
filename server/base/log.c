#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const level_names[] = {"info", "warning", "error"};
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    time_t now = time(NULL);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));

    struct buffer line = {0};
    text_append_printable(&line, message);
    fprintf(stderr, "%s %s %.*s\n", stamp, level_names[level], (int)line.size,
            line.data != NULL ? (const char *)line.data : "");
    buffer_clear(&line);
}
