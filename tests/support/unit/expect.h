/* Checks for unit tests. The first that fails ends the program with its place and cause. */
#ifndef TESTS_SUPPORT_UNIT_EXPECT_H
#define TESTS_SUPPORT_UNIT_EXPECT_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The exit status of a test that cannot run here, and has printed why. */
#define EXIT_SKIPPED 77

#define EXPECT(...) expect_true((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define EXPECT_EQUAL(found, wanted)                                                                \
    expect_equal((long long)(found), (long long)(wanted), #found, __FILE__, __LINE__)
#define EXPECT_TEXT(found, wanted) expect_text((found), (wanted), #found, __FILE__, __LINE__)

static inline void expect_true(bool holds, const char *what, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: not true: %s\n", file, line, what);
        exit(EXIT_FAILURE);
    }
}

static inline void expect_equal(long long found, long long wanted, const char *what,
                                const char *file, int line)
{
    if (found != wanted) {
        fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, found, wanted);
        exit(EXIT_FAILURE);
    }
}

static inline void expect_text(const char *found, const char *wanted, const char *what,
                               const char *file, int line)
{
    if (found == NULL || strcmp(found, wanted) != 0) {
        fprintf(stderr, "%s:%d: %s is '%s', not '%s'\n", file, line, what,
                found == NULL ? "(null)" : found, wanted);
        exit(EXIT_FAILURE);
    }
}

#endif
