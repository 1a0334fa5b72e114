#include "analysis/report/output/page_sources.h"

#define PAGE_FILE(name) ".incbin \"analysis/report/page/" name "\"\n"
#define EMBED(symbol, files)                                                                       \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ":\n" files  \
            ".byte 0\n.popsection")

EMBED(page_markup, PAGE_FILE("page.html"));
EMBED(page_styles, PAGE_FILE("page.css"));
EMBED(page_script,
      PAGE_FILE("common.js") PAGE_FILE("address.js") PAGE_FILE("tables.js") PAGE_FILE("causes.js")
          PAGE_FILE("charts.js") PAGE_FILE("timeline_data.js") PAGE_FILE("timeline_drawing.js")
              PAGE_FILE("timeline_tips.js") PAGE_FILE("timeline_selection.js")
                  PAGE_FILE("timeline.js") PAGE_FILE("main.js"));
