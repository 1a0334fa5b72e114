/* The files of analysis/report/page/, embedded at build time. */
#ifndef ANALYSIS_REPORT_OUTPUT_PAGE_SOURCES_H
#define ANALYSIS_REPORT_OUTPUT_PAGE_SOURCES_H

extern const char page_markup[];
extern const char page_styles[];
extern const char page_script[];

#endif
