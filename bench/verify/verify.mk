# make bench-verify  times a clone and a verify of 10 million rows, times SCALE, under load

.PHONY: bench-verify

bench-verify: $(BUILD)/bench/verify/main $(BUILD)/penstock
	@$(SUPPORT_ENVIRONMENT) PATIENCE=3600 $<

$(BUILD)/bench/verify/main: %: %.o $(SUPPORT_LIBRARY) $(LIBRARY)
	$(LINK) -o $@ $^ $(PROJECT_LIBS) $(LDLIBS)

-include $(BUILD)/bench/verify/main.d
