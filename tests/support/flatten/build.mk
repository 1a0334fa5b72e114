# Tests of the layer's datatype and GPU code from the inside.
define flatten_test
$(BUILD)/tests/$1/flatten: $(call objects,tests/support/flatten,$1) \
        $(filter $(addprefix $(BUILD)/obj-$1/intercept/,core/datatype% core/flatten% mpi/library.o %/binding.o %/functions.o), \
            $(INTERCEPT_OBJECTS_$1)) \
        $(call objects,intercept/loader intercept/layout) $(COMMON_OBJECTS) $(support_$1)
	@mkdir -p $$(@D)
	$$(CC) $$(LDFLAGS) $$(filter %.o,$$^) $(program_libs_$1) -o $$@

$(call objects,tests/support/flatten,$1): | $(BUILD)/generated/$1/mpi_names.h
CHECKS += $(BUILD)/tests/$1/flatten
endef
$(foreach mpi,$(MPIS),$(eval $(call flatten_test,$(mpi))))
