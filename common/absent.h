/* For the files that stand in for CUDA code in a build without it. */
#ifndef COMMON_ABSENT_H
#define COMMON_ABSENT_H

#pragma GCC diagnostic ignored "-Wunused-parameter"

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

#endif
