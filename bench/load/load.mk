# make bench-load  times each file format into the queue, beside "jq -c ." or, for sam, import
#
#   SIZES=MB...  the sizes of the files; by default 10 and 1000
#   W=WORD       only the formats whose name contains the word

.PHONY: bench-load

bench-load: $(BUILD)/bench/load/main $(BUILD)/penstock
	@$(SUPPORT_ENVIRONMENT) PATIENCE=3600 $<

$(BUILD)/bench/load/main: %: %.o $(SUPPORT_LIBRARY) $(LIBRARY)
	$(LINK) -o $@ $^ $(PROJECT_LIBS) $(LDLIBS)

-include $(BUILD)/bench/load/main.d
