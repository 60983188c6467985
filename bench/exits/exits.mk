# make bench-exits  times the import of a million inserts, times SCALE, through user exits

.PHONY: bench-exits

bench-exits: $(BUILD)/bench/exits/main $(BUILD)/bench/exits/each.so $(BUILD)/penstock exits
	@$(SUPPORT_ENVIRONMENT) PATIENCE=3600 BUILD_DIRECTORY='$(abspath $(BUILD))' $<

$(BUILD)/bench/exits/main: %: %.o $(SUPPORT_LIBRARY) $(LIBRARY)
	$(LINK) -o $@ $^ $(PROJECT_LIBS) $(LDLIBS)

-include $(BUILD)/bench/exits/main.d
