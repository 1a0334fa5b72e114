CHECKS += $(BUILD)/tests/libyield.so $(BUILD)/tests/libhang_up.so

$(BUILD)/tests/libyield.so $(BUILD)/tests/libhang_up.so: $(BUILD)/tests/lib%.so: \
    $(BUILD)/obj/tests/support/preload/%.o
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared $^ -ldl -o $@
