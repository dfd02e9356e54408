/* Check's assertions report to its runner, and here is none. The linker sends them to these. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void passed(const char *file, int line) __asm__("__wrap__mark_point");
__attribute__((format(printf, 4, 5))) void failed(const char *file, int line,
                                                  const char *expression, const char *format,
                                                  ...) __asm__("__wrap__ck_assert_failed");

void passed(const char *file, int line)
{
    (void)file, (void)line;
}

void failed(const char *file, int line, const char *expression, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: %s: ", file, line, expression);
    if (format != NULL)
        vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
    abort();
}
