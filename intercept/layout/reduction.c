#include "intercept/layout/reduction.h"

#include "common/array.h"

#include <string.h>

#ifdef __SIZEOF_FLOAT128__
typedef __float128 quadruple;
#else
typedef long double quadruple;
#endif

typedef void combiner(enum reduction_rule rule, char *values, const char *operands, size_t bytes);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

/* Sets each value `a` to an expression in it and its operand `b`. */
#define EACH(type, ...)                                                                            \
    for (size_t at = 0; at < bytes; at += sizeof(type)) {                                          \
        type a;                                                                                    \
        type b;                                                                                    \
        memcpy(&a, values + at, sizeof a);                                                         \
        memcpy(&b, operands + at, sizeof b);                                                       \
        a = __VA_ARGS__;                                                                           \
        memcpy(values + at, &a, sizeof a);                                                         \
    }                                                                                              \
    return

#define COMBINER(name)                                                                             \
    static void name(enum reduction_rule rule, char *values, const char *operands, size_t bytes)

/* Sums and products are taken in `wide`, an unsigned type, so that they wrap around. */
#define INTEGER(name, type, wide)                                                                  \
    COMBINER(name)                                                                                 \
    {                                                                                              \
        switch (rule) {                                                                            \
        case RULE_SUM:                                                                             \
            EACH(type, (type)((wide)a + (wide)b));                                                 \
        case RULE_PRODUCT:                                                                         \
            EACH(type, (type)((wide)a * (wide)b));                                                 \
        case RULE_MAX:                                                                             \
            EACH(type, (type)(b > a ? b : a));                                                     \
        case RULE_MIN:                                                                             \
            EACH(type, (type)(b < a ? b : a));                                                     \
        case RULE_AND:                                                                             \
            EACH(type, (type)(a && b));                                                            \
        case RULE_OR:                                                                              \
            EACH(type, (type)(a || b));                                                            \
        case RULE_XOR:                                                                             \
            EACH(type, (type)(!a != !b));                                                          \
        case RULE_BIT_AND:                                                                         \
            EACH(type, (type)(a & b));                                                             \
        case RULE_BIT_OR:                                                                          \
            EACH(type, (type)(a | b));                                                             \
        default:                                                                                   \
            EACH(type, (type)(a ^ b));                                                             \
        }                                                                                          \
    }

#define REAL_AND_COMPLEX(name, type)                                                               \
    COMBINER(real_##name)                                                                          \
    {                                                                                              \
        switch (rule) {                                                                            \
        case RULE_SUM:                                                                             \
            EACH(type, a + b);                                                                     \
        case RULE_PRODUCT:                                                                         \
            EACH(type, (a * b));                                                                   \
        case RULE_MAX:                                                                             \
            EACH(type, b > a ? b : a);                                                             \
        default:                                                                                   \
            EACH(type, b < a ? b : a);                                                             \
        }                                                                                          \
    }                                                                                              \
    COMBINER(complex_##name)                                                                       \
    {                                                                                              \
        typedef struct {                                                                           \
            type re, im;                                                                           \
        } number;                                                                                  \
        if (rule == RULE_SUM) {                                                                    \
            EACH(number, (number){a.re + b.re, a.im + b.im});                                      \
        }                                                                                          \
        EACH(number, (number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re});              \
    }

#define PAIR(name, value_type, index_type)                                                         \
    COMBINER(name)                                                                                 \
    {                                                                                              \
        typedef struct __attribute__((packed)) {                                                   \
            value_type value;                                                                      \
            index_type index;                                                                      \
        } pair;                                                                                    \
        bool higher = rule == RULE_MAX_LOCATION;                                                   \
        EACH(pair, (higher ? b.value > a.value : b.value < a.value) ||                             \
                           (b.value == a.value && b.index < a.index)                               \
                       ? b                                                                         \
                       : a);                                                                       \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

INTEGER(signed_1, int8_t, unsigned)
INTEGER(signed_2, int16_t, unsigned)
INTEGER(signed_4, int32_t, uint32_t)
INTEGER(signed_8, int64_t, uint64_t)
INTEGER(signed_16, __int128_t, __uint128_t)
INTEGER(unsigned_1, uint8_t, unsigned)
INTEGER(unsigned_2, uint16_t, unsigned)
INTEGER(unsigned_4, uint32_t, uint32_t)
INTEGER(unsigned_8, uint64_t, uint64_t)
REAL_AND_COMPLEX(4, float)
REAL_AND_COMPLEX(8, double)
REAL_AND_COMPLEX(16, quadruple)
REAL_AND_COMPLEX(long, long double)
PAIR(short_int, short, int)
PAIR(int_int, int, int)
PAIR(long_int, long, int)
PAIR(long_long, long, long)
PAIR(float_int, float, int)
PAIR(double_int, double, int)
PAIR(long_double_int, long double, int)
PAIR(float_float, float, float)
PAIR(double_double, double, double)

static const struct {
    enum number_class class;
    size_t size;
    combiner *combine;
} combiners[] = {
    {NUMBER_SIGNED, 1, signed_1},
    {NUMBER_SIGNED, 2, signed_2},
    {NUMBER_SIGNED, 4, signed_4},
    {NUMBER_SIGNED, 8, signed_8},
    {NUMBER_SIGNED, 16, signed_16},
    {NUMBER_UNSIGNED, 1, unsigned_1},
    {NUMBER_UNSIGNED, 2, unsigned_2},
    {NUMBER_UNSIGNED, 4, unsigned_4},
    {NUMBER_UNSIGNED, 8, unsigned_8},
    {NUMBER_REAL, 4, real_4},
    {NUMBER_REAL, 8, real_8},
    {NUMBER_REAL, 16, real_16},
    {NUMBER_LONG_DOUBLE, sizeof(long double), real_long},
    {NUMBER_COMPLEX, 8, complex_4},
    {NUMBER_COMPLEX, 16, complex_8},
    {NUMBER_COMPLEX, 32, complex_16},
    {NUMBER_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double), complex_long},
    {NUMBER_INTEGER_WITH_INDEX, sizeof(short) + sizeof(int), short_int},
    {NUMBER_INTEGER_WITH_INDEX, 2 * sizeof(int), int_int},
    {NUMBER_INTEGER_WITH_INDEX, sizeof(long) + sizeof(int), long_int},
    {NUMBER_INTEGER_WITH_INDEX, 2 * sizeof(long), long_long},
    {NUMBER_REAL_WITH_INDEX, sizeof(float) + sizeof(int), float_int},
    {NUMBER_REAL_WITH_INDEX, sizeof(double) + sizeof(int), double_int},
    {NUMBER_REAL_WITH_INDEX, sizeof(long double) + sizeof(int), long_double_int},
    {NUMBER_REAL_PAIR, 2 * sizeof(float), float_float},
    {NUMBER_REAL_PAIR, 2 * sizeof(double), double_double},
};

static combiner *combiner_for(struct reduction reduction)
{
    for (size_t i = 0; i < COUNT_OF(combiners); i++) {
        if (combiners[i].class == reduction.class && combiners[i].size == reduction.size) {
            return combiners[i].combine;
        }
    }
    return NULL;
}

static bool class_has_rule(enum number_class class, enum reduction_rule rule)
{
    switch (class) {
    case NUMBER_SIGNED:
    case NUMBER_UNSIGNED:
        return rule <= RULE_BIT_XOR;
    case NUMBER_REAL:
    case NUMBER_LONG_DOUBLE:
        return rule >= RULE_SUM && rule <= RULE_MIN;
    case NUMBER_COMPLEX:
    case NUMBER_LONG_DOUBLE_COMPLEX:
        return rule == RULE_SUM || rule == RULE_PRODUCT;
    default:
        return rule >= RULE_MAX_LOCATION;
    }
}

bool reduction_is_defined(struct reduction reduction)
{
    return reduction.rule <= RULE_REPLACE ||
           (class_has_rule(reduction.class, reduction.rule) && combiner_for(reduction) != NULL);
}

bool reduction_apply(struct reduction reduction, char *values, const char *operands, size_t bytes)
{
    if (reduction.rule == RULE_KEEP || bytes == 0 ||
        (reduction.rule == RULE_SWAP_IF_EQUAL && memcmp(values, operands + bytes, bytes) != 0)) {
        return false;
    }
    if (reduction.rule <= RULE_SWAP_IF_EQUAL) {
        memcpy(values, operands, bytes);
    } else {
        combiner_for(reduction)(reduction.rule, values, operands, bytes);
    }
    return true;
}
