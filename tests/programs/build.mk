# Each of these becomes $(BUILD)/tests/MPI/NAME, for every MPI:
#   NAME.c, NAME/*.c   C; it gets libcuda and the MPI only if it calls them
#   NAME.cpp           C++
#   NAME.F90           Fortran, if gfortran can read the MPI's modules
#   NAME.cu            the CUDA runtime, linked statically; NAME-shared has the shared one
# libNAME.c becomes libNAME.so. Without CUDA, whatever includes a header that needs it is left out.
FORTRAN ?= $(shell command -v gfortran)
FORTRAN := $(FORTRAN)
SMOKE_PROGRAMS += between_nodes draws staging short_cuts windows streams late_cuda support_queries sessions_only offspring \
    newer_calls

program_folder := tests/programs
program_sources := $(filter-out $(program_folder)/support/%, \
    $(wildcard $(addprefix $(program_folder)/*,.c /*.c /*.h .cpp .cu $(if $(FORTRAN),.F90))))
support_sources := $(wildcard $(program_folder)/support/*.c)
program_names = $(sort $(foreach source,$(1:$(program_folder)/%=%), \
    $(basename $(firstword $(subst /, ,$(source))))))
program_list := $(call program_names,$(program_sources))

ifeq ($(CUDA_HOME),)
needing_cuda = $(shell grep -lE \
    '<cuda(_runtime)?\.h>|<cupti|support/(buffer|driver|kernels|memory|swap)\.h' $1 /dev/null)
program_list := $(filter-out $(call program_names,$(call needing_cuda,$(program_sources))), \
    $(program_list))
support_sources := $(filter-out $(call needing_cuda,$(support_sources)),$(support_sources))
else
program_list += $(addsuffix -shared,$(call program_names,$(filter %.cu,$(program_sources))))
endif
program_list := $(filter-out $(if $(HAS_CUPTI),,activity),$(program_list))
program_list := $(patsubst lib%,lib%.so,$(program_list))

PROGRAM_CXX_FLAGS := -std=c++17 -I. -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX

# The test kernels' PTX, as the bytes of an array.
$(BUILD)/generated/test_kernels.h: $(program_folder)/support/kernels.cu \
    $(addprefix $(program_folder)/support/,kernel_arguments.h splitmix.h)
	@mkdir -p $(@D)
	$(NVCC) -I. -arch=compute_75 -ptx $< -o $(@:.h=.ptx)
	od -An -v -tu1 $(@:.h=.ptx) | sed 's/[0-9][0-9]*/&,/g' >$@

define programs_for_mpi
program_objects_$1 := $(BUILD)/obj-$1/$(program_folder)
support_$1 := $$(program_objects_$1)/support.a
# Binding is lazy, so that the simulated driver need not have what a run does not call.
program_libs_$1 := $$(support_$1) -Wl,--as-needed,-z,lazy \
    $(MPI_LIBS_$1) $(DRIVER_LIBS) -ldl -lm -pthread
fortran_$1 := MPICH_FC=$(FORTRAN) OMPI_FC=$(FORTRAN) \
    $(dir $(MPICC_$1))$(subst mpicc,mpif90,$(notdir $(MPICC_$1)))
CHECKS += $(addprefix $(BUILD)/tests/$1/,$(program_list))

# -O1 builds quickly and keeps every call's frame. gcc takes MPI_STATUSES_IGNORE for an empty array.
$$(program_objects_$1)/%.o: override CFLAGS += -O1 -Wno-stringop-overflow -Wno-unknown-warning-option

$$(program_objects_$1)/support/kernels.o: $(BUILD)/generated/test_kernels.h

$$(support_$1): $(support_sources:%.c=$(BUILD)/obj-$1/%.o) | $(DRIVER_LIBRARY)
	rm -f $$@ && $(AR) rcs $$@ $$^

$(BUILD)/tests/$1/lib%.so: $$(program_objects_$1)/lib%.o $$(support_$1)
	@mkdir -p $$(@D)
	$$(CC) $$(LDFLAGS) -shared $$< $$(program_libs_$1) -o $$@

$(BUILD)/tests/$1/%: $$(program_objects_$1)/%.o $$(support_$1)
	@mkdir -p $$(@D)
	$$(CC) $$(LDFLAGS) $$< $$(program_libs_$1) -o $$@

$(BUILD)/tests/$1/%: $(program_folder)/%.cpp $$(support_$1)
	@mkdir -p $$(@D)
	$$(CXX) $(PROGRAM_CXX_FLAGS) $(CUDA_INCLUDES) $(MPI_INCLUDES_$1) -Wall -Wextra -Werror -g \
	    $$(LDFLAGS) $$< $$(program_libs_$1) -o $$@

$(BUILD)/tests/$1/%: $(program_folder)/%.F90 $(wildcard $(program_folder)/*.inc) $$(support_$1)
	@mkdir -p $$(@D) $$(program_objects_$1)/$$*.modules
	if echo 'use mpi_f08; end' | $$(fortran_$1) -x f95 -ffree-form -fsyntax-only - 2>/dev/null; then \
	    $$(fortran_$1) -O0 -g -w -fallow-argument-mismatch -I. -J$$(program_objects_$1)/$$*.modules \
	        $$(LDFLAGS) $$< $$(program_libs_$1) -o $$@; \
	else echo "Leaving out $$@: $(FORTRAN) cannot read this MPI's modules."; fi

$$(program_objects_$1)/%.cu.o: $(program_folder)/%.cu $(wildcard $(program_folder)/support/*.h)
	@mkdir -p $$(@D)
	$(NVCC) $(PROGRAM_CXX_FLAGS) $(MPI_INCLUDES_$1) -arch=compute_75 -g -c $$< -o $$@

$(BUILD)/tests/$1/%: $$(program_objects_$1)/%.cu.o $$(support_$1)
	@mkdir -p $$(@D)
	$$(CXX) $$(LDFLAGS) -s $$< -L$(CUDA_LIBRARIES) -lcudart_static -lrt $$(program_libs_$1) -o $$@

$(BUILD)/tests/$1/%-shared: $$(program_objects_$1)/%.cu.o $$(support_$1)
	@mkdir -p $$(@D)
	$$(CXX) $$(LDFLAGS) $$< -L$(CUDA_LIBRARIES) -Wl,-rpath,$(CUDA_LIBRARIES) -lcudart \
	    $$(program_libs_$1) -o $$@
endef

define folder_program
$(BUILD)/tests/$1/$2: $(call objects,$(program_folder)/$2,$1) $(support_$1)
	@mkdir -p $$(@D)
	$$(CC) $$(LDFLAGS) $$(filter %.o %.so,$$^) $(program_libs_$1) -o $$@
endef

$(foreach mpi,$(MPIS),$(eval $(BUILD)/tests/$(mpi)/streams: \
    $(BUILD)/lib/libmpiferry-streams-$(mpi).so))
# Given -rpath, the linker ignores LD_RUN_PATH.
$(BUILD)/tests/%/streams: private override LDFLAGS += \
    -Wl,-rpath,'$$ORIGIN/../../lib$(LD_RUN_PATH:%=:%)'

$(BUILD)/tests/%/libwithout_lines.so: private override LDFLAGS += -Wl,--strip-debug

$(foreach mpi,$(MPIS),$(eval $(call programs_for_mpi,$(mpi))))
$(foreach mpi,$(MPIS),$(foreach name,$(call program_names,$(wildcard $(program_folder)/*/*.c)), \
    $(if $(filter $(name),$(program_list)),$(eval $(call folder_program,$(mpi),$(name))))))
