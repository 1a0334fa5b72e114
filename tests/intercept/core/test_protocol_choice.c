/* The order in which a table's protocols are asked. */
#include "common/settings.h"
#include "intercept/core/protocol.h"
#include "tests/support/unit/expect.h"

static char asked[MOST_PROTOCOLS + 1];
static const char *declining;

static int start(struct query *query)
{
    char row = (char)('0' + query->row);
    asked[strlen(asked)] = row;
    if (strchr(declining, row) != NULL) {
        return decline(query, "it is told to");
    }
    return query->row == 3 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static uint64_t cost_of_bytes(const struct query *query)
{
    return query->bytes;
}

static uint64_t fixed_cost(const struct query *query)
{
    (void)query;
    return 100;
}

static void expect_choice(struct query query, const char *rows_that_decline, const char *order,
                          int result)
{
    static const struct protocol without_cost = {.name = "last", .start = start};
    static const struct protocol by_bytes = {
        .name = "bytes", .cost = cost_of_bytes, .start = start};
    static const struct protocol fixed = {.name = "fixed", .cost = fixed_cost, .start = start};
    static const struct protocol *const table[] = {&without_cost, &by_bytes, &fixed, &without_cost,
                                                   NULL};
    memset(asked, 0, sizeof asked);
    declining = rows_that_decline;
    EXPECT_EQUAL(protocol_select(table, &query), result);
    EXPECT_TEXT(asked, order);
}

int main(void)
{
    settings.assertions = true;
    expect_choice((struct query){.bytes = 99}, "", "1", MPI_SUCCESS);
    expect_choice((struct query){.bytes = 100}, "", "1", MPI_SUCCESS);
    expect_choice((struct query){.bytes = 101}, "", "2", MPI_SUCCESS);
    expect_choice((struct query){.bytes = 101}, "2", "21", MPI_SUCCESS);
    expect_choice((struct query){.bytes = 101}, "12", "210", MPI_SUCCESS);
    expect_choice((struct query){.bytes = 1}, "012", "1203", MPI_ERR_OTHER);
    expect_choice((struct query){.bytes = 1}, "0123", "1203", PROTOCOL_DECLINED);
    expect_choice((struct query){.bytes = 1, .plain_cost = 99}, "1", "1", PROTOCOL_DECLINED);
    expect_choice((struct query){.obstacle = "there is one"}, "", "", PROTOCOL_DECLINED);
    return 0;
}
