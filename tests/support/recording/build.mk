# A job without an MPI that drives the recorder: quick to start, to kill and to skew.
rehearsal := $(BUILD)/tests/recording/rehearsal
CHECKS += $(rehearsal) $(rehearsal)-stripped $(BUILD)/tests/recording/libplugin.so
CHECKS += $(BUILD)/tests/recording/libfile_system.so

# Every call keeps its frame and its line.
$(BUILD)/obj/tests/support/recording/%.o: override CFLAGS += -g -O1 -fno-optimize-sibling-calls

$(rehearsal) $(rehearsal)-stripped: $(call objects,tests/support/recording) $(TRACE_OBJECTS) \
        $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $(if $(filter %-stripped,$@),-s) -pthread $^ $(OTF2_LIBS) -ldl -o $@

$(BUILD)/tests/recording/libplugin.so: tests/support/recording/plugin.cpp
	@mkdir -p $(@D)
	$(CXX) $(LDFLAGS) -Wall -Wextra -Werror -g -O0 -fPIC -shared $< -o $@

$(BUILD)/tests/recording/libfile_system.so: $(BUILD)/obj/tests/support/recording/preload/file_system.o
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared $^ -ldl -o $@

# One program on each of AddressSanitizer's runtimes that this machine has.
sanitizing_gcc := gcc
sanitizing_own-options := gcc -DHAS_OWN_OPTIONS
sanitizing_clang-static := clang
sanitizing_clang-shared = clang -shared-libasan -Wl,-rpath,$$(clang -print-runtime-dir)

define sanitized_programs
CHECKS += $(addprefix $(BUILD)/tests/$1/sanitized-,gcc own-options clang-static clang-shared)

$(BUILD)/tests/$1/sanitized-%: tests/support/recording/sanitized/program.c
	@mkdir -p $$(@D)
	if echo 'int main(void) {}' | $$(sanitizing_$$*) -fsanitize=address -xc - -o $$@ 2>/dev/null; then \
	    $$(sanitizing_$$*) -fsanitize=address -g $(MPI_INCLUDES_$1) $$< $(MPI_LIBS_$1) -o $$@; \
	else echo "Leaving out $$@: its compiler or runtime is missing."; fi
endef
$(foreach mpi,$(MPIS),$(eval $(call sanitized_programs,$(mpi))))
