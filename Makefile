# `make` builds the product and the simulated driver; `make checks` adds the tests' programs.
# Each folder's build.mk holds its rules and adds its targets to PRODUCTS or CHECKS.
BUILD ?= build
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules

include scripts/choices.mk scripts/toolchain.mk

# The objects of the C files in some folders: $(call objects,FOLDERS[,MPI])
objects = $(patsubst %.c,$(BUILD)/obj$(if $2,-$2)/%.o,$(wildcard $(addsuffix /*.c,$1)))
folders_under = $(shell find $1 -type d 2>/dev/null)
COMMON_OBJECTS := $(call objects,common)
TRACE_OBJECTS := $(call objects,$(call folders_under,trace))
ANALYSIS_OBJECTS := $(call objects,$(call folders_under,analysis))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

define rules_for_mpi
$(BUILD)/obj-$1/%.o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(PROJECT_FLAGS) $$(MPI_INCLUDES_$1) -I$(BUILD)/generated/$1 $$(CPPFLAGS) $$(CFLAGS) \
	    -MMD -MP -c $$< -o $$@
endef
$(foreach mpi,$(MPIS),$(eval $(call rules_for_mpi,$(mpi))))

PRODUCTS :=
CHECKS :=
# The test programs behind the tests that are marked `smoke`.
SMOKE_PROGRAMS := ring
include $(wildcard cli/build.mk intercept/cuda/build.mk intercept/build.mk tests/*/build.mk \
    tests/support/*/build.mk analysis/build.mk examples/build.mk)
include packaging/build.mk

HOST_ONLY_NOTE := $(if $(CUDA_HOME),,@echo \
    "No CUDA toolkit (CUDA_HOME): this is a host-only tracer, which cannot carry GPU buffers.")

.PHONY: all checks smoke clean lint-flags
all: $(PRODUCTS) save-choices
	$(HOST_ONLY_NOTE)
checks: all $(CHECKS)
smoke: all $(filter %/libyield.so $(addprefix %/,$(SMOKE_PROGRAMS)),$(CHECKS))
clean:
	rm -rf $(BUILD)

# For scripts/lint.sh: makes the generated headers, and prints flags that compile any C file.
lint_mpi := $(firstword $(MPIS))
lint-flags: $(BUILD)/generated/$(lint_mpi)/mpi_names.h \
    $(if $(CUDA_HOME),$(BUILD)/generated/test_kernels.h) \
    $(if $(HAS_CUPTI),$(BUILD)/generated/toolkit.h $(BUILD)/generated/cupti_call_ids.h)
	@echo $(filter-out $(WARNINGS),$(PROJECT_FLAGS)) $(MPI_INCLUDES_$(lint_mpi)) \
	    -I$(BUILD)/generated/$(lint_mpi) -Iinclude $(CPPFLAGS)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
