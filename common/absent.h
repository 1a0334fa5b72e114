/* For the files that stand in for CUDA code in a build without it. */
#ifndef COMMON_ABSENT_H
#define COMMON_ABSENT_H

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator is no expression */
/* Defines a function that does nothing, and returns zeros if it returns anything. */
#define RETURNS_ZERO(type, declarator)                                                             \
    type declarator                                                                                \
    {                                                                                              \
        return (type){0};                                                                          \
    }
#define DOES_NOTHING(declarator)                                                                   \
    void declarator                                                                                \
    {                                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
