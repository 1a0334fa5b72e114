# The assembler embeds the page's sources, so the compiler's list of dependencies lacks them.
$(BUILD)/obj/analysis/report/output/page_sources.o: $(wildcard analysis/report/page/*)
