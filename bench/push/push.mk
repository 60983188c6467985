# make bench-push  times a pushed catch-up against a direct one; takes W (one workload), RUNS, SCALE

PUSH_BENCH_OBJECTS := $(addprefix $(BUILD)/bench/,push/main.o meter.o stage.o workload.o)

.PHONY: bench-push

bench-push: $(BUILD)/bench/push/main $(BUILD)/penstock
	@$(SUPPORT_ENVIRONMENT) PATIENCE=3600 WORKLOADS='$(abspath bench/workloads)' $<

$(BUILD)/bench/push/main: $(PUSH_BENCH_OBJECTS) $(SUPPORT_LIBRARY) $(LIBRARY)
	$(LINK) -o $@ $^ $(PROJECT_LIBS) $(LDLIBS)

-include $(BUILD)/bench/push/main.d
