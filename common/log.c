#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_KINDS = 512,
    MOST_ALIKE = 50
};

static int own_rank = -1;

void log_set_rank(int rank)
{
    own_rank = rank;
}

/* A program that returns its errors may fail in a loop. Lines are alike if only numbers differ.
 * Returns how many such there have been. */
static unsigned count_alike(const char *line)
{
    static struct {
        _Atomic uint64_t hash;
        atomic_uint count;
    } kinds[MOST_KINDS];
    uint64_t hash = 1;
    for (; *line != '\0'; line++) {
        hash = *line >= '0' && *line <= '9' ? hash : hash * 31 + (unsigned char)*line;
    }
    size_t i = 0;
    for (uint64_t found = 0;
         i < MOST_KINDS - 1 && !atomic_compare_exchange_strong(&kinds[i].hash, &found, hash) &&
         found != hash;
         found = 0) {
        i++;
    }
    return kinds[i].count > MOST_ALIKE ? MOST_ALIKE + 1 : ++kinds[i].count;
}

static void write_line(const char *label, int rank, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char line[8192];
    int used = rank < 0 ? snprintf(line, sizeof line, "mpiferry: %s", label)
                        : snprintf(line, sizeof line, "mpiferry: %srank %d: ", label, rank);
    vsnprintf(line + used, sizeof line - (size_t)used, format, arguments);
    unsigned count = rank >= 0 ? count_alike(line) : 0;
    if (count > MOST_ALIKE) {
        errno = saved_errno;
        return;
    }
    size_t length = strlen(line);
    if (count == MOST_ALIKE) {
        snprintf(line + length, sizeof line - length, " (no more lines like this one are shown)");
        length = strlen(line);
    }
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

void log_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", -1, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", own_rank, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("error: ", own_rank, format, arguments);
    va_end(arguments);
}
