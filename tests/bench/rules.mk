$(BUILD)/bench-events: $(call objects,obj,tests/bench/events.c $(filter-out %/main.c,$(HOST_SOURCES))) $(BUILD)/embedded.o
	$(CC) $(CFLAGS) -o $@ $^ $(LIBS) $(SYSTEM_LIBS)
