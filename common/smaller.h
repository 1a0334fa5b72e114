#ifndef COMMON_SMALLER_H
#define COMMON_SMALLER_H

#include <stdint.h>

static inline uint64_t smaller(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static inline uint64_t larger(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

#endif
