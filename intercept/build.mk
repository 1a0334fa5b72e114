# One library for each MPI. Its entries are made from the tables and that MPI's own mpi.h.
CALL_TABLES := $(wildcard intercept/mpi/*.table)
INTERCEPT_FOLDERS := $(addprefix intercept/,mpi core node p2p p2p/remote coll rma io stream calls)

$(addprefix $(BUILD)/obj/trace/,calls.o events.o matching.o totals.o): PROJECT_FLAGS += $(NARROW_LOADS)
# At -O2, GCC leaves the loops that combine numbers scalar. Vectors change no element's bits.
$(BUILD)/obj/intercept/layout/reduction.o: PROJECT_FLAGS += -ftree-vectorize

define library_rules
INTERCEPT_OBJECTS_$1 := \
    $(filter-out %/stream/buffer.o %/absent.o,$(call objects,$(INTERCEPT_FOLDERS),$1)) \
    $(BUILD)/obj-$1/$(BUILD)/generated/$1/entries.o

$(BUILD)/generated/$1/mpi.i: intercept/mpi/headers.h include/mpiferry/streams.h
	@mkdir -p $$(@D)
	$$(CC) -std=c11 -I. $$(MPI_INCLUDES_$1) -E -P $$< -o $$@

$(BUILD)/generated/$1/mpi_names.h $(BUILD)/generated/$1/entries.c &: \
        $(BUILD)/generated/$1/mpi.i $(CALL_TABLES) $(wildcard intercept/mpi/*.py) \
        intercept/mpi/newer.prototypes
	$$(PYTHON) -B intercept/mpi/generate.py $$< $(BUILD)/generated/$1 $(CALL_TABLES)

$$(INTERCEPT_OBJECTS_$1): PROJECT_FLAGS += $(CLEARING_FLAG)
$$(INTERCEPT_OBJECTS_$1): | $(BUILD)/generated/$1/mpi_names.h

$(BUILD)/lib/libmpiferry-$1.so: $$(INTERCEPT_OBJECTS_$1) $(COMMON_OBJECTS) $(TRACE_OBJECTS) \
        $(CUDA_OBJECTS) intercept/mpi/exports.map
	@mkdir -p $$(@D)
	$$(CC) -shared -pthread $$(LDFLAGS) -Wl,--version-script=intercept/mpi/exports.map \
	    -Wl,-z,defs -Wl,-z,nodelete $$(filter %.o,$$^) $$(OTF2_LIBS) -ldl -lm -o $$@

$(BUILD)/lib/libmpiferry-streams-$1.so: $(call objects,intercept/mpi/link,$1)
	@mkdir -p $$(@D)
	$$(CC) -shared $$(LDFLAGS) -Wl,-soname,$$(@F) $$^ -o $$@

PRODUCTS += $(BUILD)/lib/libmpiferry-$1.so $(BUILD)/lib/libmpiferry-streams-$1.so
endef
$(foreach mpi,$(MPIS),$(eval $(call library_rules,$(mpi))))
