/* One-line messages on stderr, each written whole so that ranks do not mix. All keep errno. */
#ifndef COMMON_LOG_H
#define COMMON_LOG_H

#include <stdatomic.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Warnings and errors name the rank from here on, and those of a kind stop after 50. */
void log_set_rank(int rank);

void log_note(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

#define LOG_WARNING_ONCE(...)                                                                      \
    do {                                                                                           \
        static atomic_flag warned = ATOMIC_FLAG_INIT;                                              \
        if (!atomic_flag_test_and_set(&warned)) {                                                  \
            log_warning(__VA_ARGS__);                                                              \
        }                                                                                          \
    } while (0)

#endif
