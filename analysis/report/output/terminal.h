/* Lines and tables for a terminal, which no text of a user's can steer. */
#ifndef ANALYSIS_REPORT_OUTPUT_TERMINAL_H
#define ANALYSIS_REPORT_OUTPUT_TERMINAL_H

#include "common/log.h"

#include <stddef.h>

/* Breaks lines at spaces, and indents the later ones as far as `lead` reaches. */
void print_wrapped(const char *lead, const char *format, ...) PRINTF_LIKE(2);

/* The format of a table's other columns. */
#define TABLE_COLUMNS " %13s %9s %6s %9s %11s\n"

/* A table's first column: its head, after an empty line, and a row. The caller ends the line. */
void print_table_title(const char *title, size_t count, size_t rows);
void print_row_name(const char *name);

#endif
