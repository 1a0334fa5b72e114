#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_KINDS = 256,
    MOST_ALIKE = 20
};

static int own_rank = -1;

void log_set_rank(int rank)
{
    own_rank = rank;
}

static void write_line(const char *label, int rank, const char *format, va_list arguments,
                       const char *ending)
{
    int saved_errno = errno;
    char line[8192];
    int used = rank < 0 ? snprintf(line, sizeof line, "mpiferry: %s", label)
                        : snprintf(line, sizeof line, "mpiferry: %srank %d: ", label, rank);
    vsnprintf(line + used, sizeof line - (size_t)used, format, arguments);
    snprintf(line + strlen(line), sizeof line - strlen(line), "%s", ending);
    size_t length = strlen(line);
    /* Users' text must neither break the line nor steer the terminal. */
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f) {
            line[i] = '?';
        }
    }
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}

/* A program that returns its errors may fail in a loop. Lines count as alike by their format. */
static unsigned count_alike(const char *format)
{
    static struct {
        _Atomic(const char *) format;
        atomic_uint count;
    } kinds[MOST_KINDS];
    for (size_t i = 0; i < MOST_KINDS; i++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&kinds[i].format, &found, format) || found == format) {
            return kinds[i].count > MOST_ALIKE ? kinds[i].count : kinds[i].count++;
        }
    }
    return 0;
}

static void write_rare_line(const char *label, const char *format, va_list arguments)
{
    unsigned before = own_rank >= 0 ? count_alike(format) : 0;
    if (before < MOST_ALIKE) {
        write_line(label, own_rank, format, arguments, "");
    } else if (before == MOST_ALIKE) {
        write_line(label, own_rank, format, arguments, " (no more lines like this one are shown)");
    }
}

void log_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", -1, format, arguments, "");
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_rare_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_rare_line("error: ", format, arguments);
    va_end(arguments);
}
